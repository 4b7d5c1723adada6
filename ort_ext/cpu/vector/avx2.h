// The primitives of baseline.h, for AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#include "cpu/vector/types.h"

ONNX_OPS_TARGET_BEGIN

ONNX_OPS_INLINE F32 MulAdd(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
ONNX_OPS_INLINE F32 AtMost(F32 value, F32 limit) { return _mm256_min_ps(limit, value); }
ONNX_OPS_INLINE F32 AtLeast(F32 value, F32 limit) { return _mm256_max_ps(limit, value); }
ONNX_OPS_INLINE I32 RoundToInt(F32 value) { return (I32)_mm256_cvtps_epi32(value); }

ONNX_OPS_INLINE F32 FromFloat16(HalfU16 halves) { return _mm256_cvtph_ps((__m128i)halves); }
ONNX_OPS_INLINE void StoreFloat16(void* to, F32 value) {
  StoreBytes(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ONNX_OPS_INLINE U16 UpperHalves(U32 even, U32 odd) {
  return (U16)_mm256_blend_epi16((__m256i)(even >> 16), (__m256i)odd, 0xAA);
}
ONNX_OPS_INLINE U16 LowerHalves(U32 even, U32 odd) {
  return (U16)_mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), 0xAA);
}

ONNX_OPS_INLINE I16 Narrow(I32 a, I32 b) { return (I16)_mm256_packs_epi32((__m256i)a, (__m256i)b); }
ONNX_OPS_INLINE I8 Narrow(I16 a, I16 b) { return (I8)_mm256_packs_epi16((__m256i)a, (__m256i)b); }

ONNX_OPS_INLINE I8 Lookup(const int8_t* table, I8 index) {
  const __m256i entries = _mm256_broadcastsi128_si256(LoadBytes<__m128i>(table));
  return (I8)_mm256_shuffle_epi8(entries, (__m256i)index);
}

ONNX_OPS_TARGET_END
