// Floats to codes. All saturate, and NaN gives 0 in the integer types.
#pragma once

#include <cuda_fp8.h>

#include "core/formats.h"
#include "cuda/chunks.cuh"

// GPUs convert to float8 in hardware from sm_89.
#ifndef ONNX_OPS_HAS_FLOAT8
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
#define ONNX_OPS_HAS_FLOAT8 true
#else
#define ONNX_OPS_HAS_FLOAT8 false
#endif
#endif

namespace onnx_ops::cuda {

// Ties go away from zero, so the exponent and the top four bits of the fraction decide the code.
struct HiFloat8Table {
  static constexpr int kFirstExponent = hifloat8::kZeroExponent - 1;
  static constexpr int kLast = (hifloat8::kMaxExponent - kFirstExponent) * 16;

  constexpr HiFloat8Table() {
    for (int i = 0; i <= kLast; ++i) codes[i] = hifloat8::Nearest(kFirstExponent + i / 16, i % 16);
  }

  uint8_t codes[kLast + 1] = {};
};

static __device__ constexpr HiFloat8Table kHiFloat8Table;

ONNX_OPS_DEVICE uint32_t EncodeHiFloat8(float x) {
  constexpr int kFirst = (127 + HiFloat8Table::kFirstExponent) * 16;
  const int index = static_cast<int>(MagnitudeBits(x) >> 19) - kFirst;
  const uint32_t magnitude = kHiFloat8Table.codes[min(max(index, 0), HiFloat8Table::kLast)];
  // Zero has no sign: that code is NaN.
  const uint32_t sign = magnitude != 0 && x < 0 ? 0x80 : 0;
  return x != x ? hifloat8::kNan : sign | magnitude;
}

template <DType kType>
ONNX_OPS_DEVICE uint32_t EncodeFloat8(float x) {
  using Layout = Float8Layout<kType>;
  const float magnitude = fminf(fabsf(x), kQmax<kType>);
  const float moved = fmaf(magnitude, 0.5F, BitCast<float>(Layout::kCodeZero));
  const uint32_t code = Layout::Round(BitCast<uint32_t>(fmaxf(magnitude, moved)));
  return x != x ? 0x7F : code | (BitCast<uint32_t>(x) >> 24 & 0x80);
}

template <DType kType>
ONNX_OPS_DEVICE uint32_t Encode(float x) {
  if constexpr (kType == DType::kInt8 || kType == DType::kInt4) {
    constexpr int kHigh = static_cast<int>(kQmax<kType>);
    return min(max(__float2int_rn(x), -1 - kHigh), kHigh) & (2 * kHigh + 1);
  } else if constexpr (kType == DType::kHifloat8) {
    return EncodeHiFloat8(x);
  } else {
    return EncodeFloat8<kType>(x);
  }
}

// The first code is in the low bits.
template <DType kType>
ONNX_OPS_DEVICE uint32_t EncodePair(float first, float second) {
  if constexpr (kType == DType::kFloat8E4M3Fn || kType == DType::kFloat8E5M2) {
    constexpr auto kFormat = kType == DType::kFloat8E5M2 ? __NV_E5M2 : __NV_E4M3;
    if (ONNX_OPS_HAS_FLOAT8) {
      return __nv_cvt_float2_to_fp8x2({first, second}, __NV_SATFINITE, kFormat);
    }
  }
  constexpr int kBits = BitsOf(kType);
  return Encode<kType>(first) | Encode<kType>(second) << kBits;
}

// Encodes `values(at)` as row `row` of `codes`.
template <DType kType, class Tile, class Values>
ONNX_OPS_DEVICE void EncodeRow(const Tile& tile, uint8_t* codes, int64_t row, int width,
                               const Values& values) {
  using At = typename Tile::At;
  constexpr int kBits = BitsOf(kType);
  uint8_t* const to = codes + row * (width / (8 / kBits));
  tile.ForEach([&](At at) {
    // The branch also stops the compiler from encoding all chunks at once, and spilling.
    if (!at.Has(0)) return;
    const Floats<At::kLanes> x = values(at);
    Packed<uint8_t, At::kLanes * kBits / 8> chunk{};
    Repeat<At::kLanes / 2>([&](int i) {
      const int bit = 2 * i * kBits;
      chunk.words[bit / 32] |= EncodePair<kType>(x.lanes[2 * i], x.lanes[2 * i + 1]) << bit % 32;
    });
    Write(to, at, chunk);
  });
}

// `type` is one of kTypes. Choosing on the device keeps the number of kernels small.
template <DType... kTypes, class Tile, class Values>
ONNX_OPS_DEVICE void EncodeRowAs(DType type, const Tile& tile, uint8_t* codes, int64_t row,
                                 int width, const Values& values) {
  (void)((type == kTypes && (EncodeRow<kTypes>(tile, codes, row, width, values), true)) || ...);
}

}  // namespace onnx_ops::cuda
