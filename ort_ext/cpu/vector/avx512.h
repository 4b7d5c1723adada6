// The primitives of baseline.h, for AVX-512 F, BW, DQ and VL.
#pragma once

#include <immintrin.h>

#include "cpu/vector/types.h"

ONNX_OPS_TARGET_BEGIN

inline constexpr __mmask64 kLowerBytes = 0x3333333333333333;

ONNX_OPS_INLINE F32 MulAdd(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
ONNX_OPS_INLINE F32 AtMost(F32 value, F32 limit) { return _mm512_min_ps(limit, value); }
ONNX_OPS_INLINE F32 AtLeast(F32 value, F32 limit) { return _mm512_max_ps(limit, value); }
ONNX_OPS_INLINE I32 RoundToInt(F32 value) { return (I32)_mm512_cvtps_epi32(value); }

ONNX_OPS_INLINE F32 FromFloat16(HalfU16 halves) { return _mm512_cvtph_ps((__m256i)halves); }
ONNX_OPS_INLINE void StoreFloat16(void* to, F32 value) {
  StoreBytes(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ONNX_OPS_INLINE U16 UpperHalves(U32 even, U32 odd) {
  return (U16)_mm512_mask_alignr_epi8((__m512i)odd, kLowerBytes, (__m512i)even, (__m512i)even, 2);
}
ONNX_OPS_INLINE U16 LowerHalves(U32 even, U32 odd) {
  return (U16)_mm512_mask_alignr_epi8((__m512i)even, ~kLowerBytes, (__m512i)odd, (__m512i)odd, 14);
}

ONNX_OPS_INLINE I16 Narrow(I32 a, I32 b) { return (I16)_mm512_packs_epi32((__m512i)a, (__m512i)b); }
ONNX_OPS_INLINE I8 Narrow(I16 a, I16 b) { return (I8)_mm512_packs_epi16((__m512i)a, (__m512i)b); }

ONNX_OPS_INLINE I8 Lookup(const int8_t* table, I8 index) {
  const __m512i entries = _mm512_broadcast_i32x4(LoadBytes<__m128i>(table));
  return (I8)_mm512_shuffle_epi8(entries, (__m512i)index);
}

ONNX_OPS_TARGET_END
