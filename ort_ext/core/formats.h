// The layouts of the quantised formats, for every back end's encoders.
#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace onnx_ops {

template <DType kType>
inline constexpr float kQmax = Facts(kType).qmax;

template <DType kType>
struct Float8Layout {
  static constexpr int kFractionBits = kType == DType::kFloat8E4M3Fn ? 3 : 2;
  static constexpr int kBias = kType == DType::kFloat8E4M3Fn ? 7 : 15;
  static constexpr int kDropped = 23 - kFractionBits;
  // The float32 bits of half the smallest normal. Adding that to half of a subnormal moves it into
  // the binade below the normals, whose bits count in their steps.
  static constexpr uint32_t kCodeZero = (127 - kBias) << 23;
  static constexpr uint32_t kRoundingBias = (1U << (kDropped - 1)) - 1 - kCodeZero;

  // The code nearest to the float32 bits of a magnitude, moved if subnormal, with ties to even.
  static constexpr uint32_t Round(uint32_t bits) {
    return (bits + kRoundingBias + (bits >> kDropped & 1)) >> kDropped;
  }
};

// HiFloat8 spends fewer bits on the fraction the further the exponent is from zero.
namespace hifloat8 {

inline constexpr int kMaxExponent = 15;    // normal exponents are -15..15
inline constexpr int kZeroExponent = -23;  // below them, code c is 2^(c - 23), and 0 is zero
inline constexpr uint8_t kNan = 0x80;

constexpr int FractionBits(int magnitude) { return magnitude < 4 ? 3 : magnitude < 8 ? 2 : 1; }

// The code of 2^exponent, for a normal exponent.
constexpr int PowerOfTwo(int exponent) {
  const int negative = exponent < 0 ? 1 : 0;
  const int magnitude = exponent < 0 ? -exponent : exponent;
  if (magnitude == 0) return 0x08;
  if (magnitude == 1) return 0x10 | negative << 3;
  if (magnitude < 4) return 0x20 | negative << 4 | (magnitude - 2) << 3;
  if (magnitude < 8) return 0x40 | negative << 4 | (magnitude - 4) << 2;
  return 0x60 | negative << 4 | (magnitude - 8) << 1;
}

// The code nearest to 2^exponent * (1 + sixteenths / 16), which is at most qmax.
constexpr uint8_t Nearest(int exponent, int sixteenths) {
  if (exponent < kZeroExponent) return 0;
  if (exponent == kZeroExponent) return 1;
  const int bits = exponent < -kMaxExponent ? 0 : FractionBits(exponent < 0 ? -exponent : exponent);
  const int rounded = sixteenths + (8 >> bits);
  exponent += rounded / 16;
  if (exponent < -kMaxExponent) return static_cast<uint8_t>(exponent - kZeroExponent);
  return static_cast<uint8_t>(PowerOfTwo(exponent) | rounded % 16 >> (4 - bits));
}

}  // namespace hifloat8
}  // namespace onnx_ops
