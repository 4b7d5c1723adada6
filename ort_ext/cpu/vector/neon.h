// The primitives of baseline.h, for 64-bit Arm.
#pragma once

#include <arm_neon.h>

#include "cpu/vector/types.h"

ONNX_OPS_TARGET_BEGIN

ONNX_OPS_INLINE F32 MulAdd(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
ONNX_OPS_INLINE F32 AtMost(F32 value, F32 limit) { return vminq_f32(value, limit); }
ONNX_OPS_INLINE F32 AtLeast(F32 value, F32 limit) { return vmaxq_f32(value, limit); }
ONNX_OPS_INLINE I32 RoundToInt(F32 value) { return vcvtnq_s32_f32(value); }

ONNX_OPS_INLINE F32 FromFloat16(HalfU16 halves) {
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
}
ONNX_OPS_INLINE void StoreFloat16(void* to, F32 value) { StoreBytes(to, vcvt_f16_f32(value)); }

ONNX_OPS_INLINE U16 UpperHalves(U32 even, U32 odd) { return vtrn2q_u16((U16)even, (U16)odd); }
ONNX_OPS_INLINE U16 LowerHalves(U32 even, U32 odd) { return vtrn1q_u16((U16)even, (U16)odd); }

ONNX_OPS_INLINE I16 Narrow(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
ONNX_OPS_INLINE I8 Narrow(I16 a, I16 b) { return vqmovn_high_s16(vqmovn_s16(a), b); }

ONNX_OPS_INLINE I8 Lookup(const int8_t* table, I8 index) {
  return vqtbl1q_s8(vld1q_s8(table), (U8)index);
}

ONNX_OPS_TARGET_END
