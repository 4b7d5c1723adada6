// Floats to codes, a vector of bytes at a time.
//
// An encoder takes two Floats, and gives their codes in the order that Narrow leaves.
#pragma once

#include <array>

#include "core/formats.h"
#include "cpu/vector/floats.h"

ONNX_OPS_TARGET_BEGIN

// What the caller knows of the values, which lets an encoder skip its guards.
enum class Known : uint8_t {
  kNothing,
  kNoNan,
  kInRange,  // no NaN, and at most a rounding error past qmax
};

template <class Convert>
ONNX_OPS_INLINE I8 NarrowAll(Floats x, Floats y, Convert convert) {
  return Narrow(Narrow(convert(x.a), convert(x.b)), Narrow(convert(y.a), convert(y.b)));
}

template <DType kType, Known kKnown>
ONNX_OPS_INLINE I8 EncodeInteger(Floats x, Floats y) {
  return NarrowAll(x, y, [=](F32 value) ONNX_OPS_INLINE_LAMBDA {
    if constexpr (kKnown == Known::kNothing) value = value == value ? value : F32{};
    if constexpr (kKnown != Known::kInRange) {
      value = AtMost(value, Splat<F32>(kQmax<kType>));
      // Narrow holds int8 at its lowest code.
      if constexpr (kType == DType::kInt4) value = AtLeast(value, Splat<F32>(-8));
    }
    return RoundToInt(value);
  });
}

template <DType kType, Known kKnown>
ONNX_OPS_INLINE I8 EncodeFloat8(Floats x, Floats y) {
  using Layout = Float8Layout<kType>;
  const I8 magnitudes = NarrowAll(x, y, [=](F32 value) ONNX_OPS_INLINE_LAMBDA {
    F32 magnitude = Abs(value);
    if constexpr (kKnown != Known::kInRange)
      magnitude = AtMost(magnitude, Splat<F32>(kQmax<kType>));
    const F32 moved = MulAdd(magnitude, Splat<F32>(0.5F), (F32)Splat<U32>(Layout::kCodeZero));
    const U32 bits = (U32)AtLeast(magnitude, moved);
    return (I32)((bits + Layout::kRoundingBias + (bits >> Layout::kDropped & 1)) >>
                 Layout::kDropped);
  });  // NaN saturates to 0x7F, which is NaN in both formats
  const I8 signs = NarrowAll(x, y, [=](F32 value) ONNX_OPS_INLINE_LAMBDA { return (I32)value; });
  return magnitudes | (signs & INT8_MIN);
}

template <int (*kEntry)(int)>
inline constexpr std::array<int8_t, 16> kTable = [] {
  std::array<int8_t, 16> table{};
  for (int i = 0; i < 16; ++i) table[i] = static_cast<int8_t>(kEntry(i));
  return table;
}();

// Half of the last place, in sixteenths, for an exponent of this magnitude.
constexpr int HalfPlace(int magnitude) { return 8 >> hifloat8::FractionBits(magnitude); }
constexpr int PowerBelowOne(int magnitude) { return hifloat8::PowerOfTwo(-magnitude); }
// The bits above the lowest one that is set.
constexpr int AboveMarker(int bits) { return bits >> (std::countr_zero(unsigned(bits) | 16U) + 1); }

// Ties go away from zero, so the top four bits of the fraction decide, and all fits in bytes.
template <Known kKnown>
ONNX_OPS_INLINE I8 EncodeHiFloat8(Floats x, Floats y) {
  const I16 first = Narrow((I32)x.a >> 19, (I32)x.b >> 19);
  const I16 second = Narrow((I32)y.a >> 19, (I32)y.b >> 19);
  const I8 top = Splat<I8>(hifloat8::kMaxExponent);
  const I8 zero = Splat<I8>(hifloat8::kZeroExponent);
  const auto table_index = [&](I8 e) ONNX_OPS_INLINE_LAMBDA { return Min(Max(e, -e), top); };

  I8 exponent = Narrow((first >> 4 & 0xFF) - 127, (second >> 4 & 0xFF) - 127);
  exponent = Max(Min(exponent, top), zero - 1);
  const I8 fraction = Narrow(first & 15, second & 15) & (exponent < top);
  // Subnormals have no fraction, which doubles the half place of 4.
  I8 half = Lookup(kTable<HalfPlace>.data(), table_index(exponent));
  half += (exponent < -top) & 4;
  const I8 rounded = fraction + half;
  // The whole binade of 2^-23 is nearer to the smallest subnormal than to zero.
  exponent -= (rounded > 15) | (exponent == zero);

  const I8 index = table_index(exponent);
  const I8 power = exponent < 0 ? Lookup(kTable<PowerBelowOne>.data(), index)
                                : Lookup(kTable<hifloat8::PowerOfTwo>.data(), index);
  const I8 normal = power | Lookup(kTable<AboveMarker>.data(), ((rounded & -half) | half) & 15);
  const I8 magnitude = exponent < -top ? Max(exponent, zero) - zero : normal;
  // Zero has no sign: that code is NaN.
  const I8 code = magnitude | (Narrow(first, second) & INT8_MIN & (magnitude != 0));
  if constexpr (kKnown != Known::kNothing) return code;
  const I8 nan = Narrow((first & 0xFFF) > 0xFF0, (second & 0xFFF) > 0xFF0);
  return nan != 0 ? (I8)Splat<U8>(hifloat8::kNan) : code;
}

template <DType kType, Known kKnown>
ONNX_OPS_INLINE I8 Encode(Floats x, Floats y) {
  if constexpr (kType == DType::kInt8 || kType == DType::kInt4) {
    return EncodeInteger<kType, kKnown>(x, y);
  } else if constexpr (kType == DType::kHifloat8) {
    return EncodeHiFloat8<kKnown>(x, y);
  } else {
    return EncodeFloat8<kType, kKnown>(x, y);
  }
}

ONNX_OPS_TARGET_END
