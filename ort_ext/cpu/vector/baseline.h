// The primitives that differ by instruction set, in portable form. This file defines what each
// one means.
#pragma once

#include "cpu/vector/types.h"

ONNX_OPS_TARGET_BEGIN

// a * b + c, fused where the instruction set can.
ONNX_OPS_INLINE F32 MulAdd(F32 a, F32 b, F32 c) { return a * b + c; }

// Both give NaN where `value` is NaN.
ONNX_OPS_INLINE F32 AtMost(F32 value, F32 limit) { return limit < value ? limit : value; }
ONNX_OPS_INLINE F32 AtLeast(F32 value, F32 limit) { return limit > value ? limit : value; }

// To the nearest integer, ties to even. For values below 2^22; any below -2^22 give -2^22 or less.
ONNX_OPS_INLINE I32 RoundToInt(F32 value) {
  const F32 shifter = Splat<F32>(0x1.8p23F);
  return (I32)((U32)(AtLeast(value, Splat<F32>(-0x1p22F)) + shifter) - (U32)shifter);
}

ONNX_OPS_INLINE F32 FromFloat16(HalfU16 halves) {
  const U32 bits = __builtin_convertvector(halves, U32);
  const U32 shifted = (bits & 0x7FFF) << 13;
  const U32 normal = shifted + ((127 - 15) << 23);
  const U32 subnormal = (U32)((F32)(normal + (1 << 23)) - 0x1p-14F);
  const U32 finite = (I32)shifted < (1 << 23) ? subnormal : normal;
  return (F32)(((I32)shifted >= (31 << 23) ? shifted | 0x7F800000 : finite) | (bits >> 15) << 31);
}

ONNX_OPS_INLINE void StoreFloat16(void* to, F32 value) {
  const U32 magnitude = (U32)value & 0x7FFFFFFF;
  const U32 normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const U32 subnormal = (U32)((F32)magnitude + 0.5F) & 0xFFFF;
  const U32 finite = (F32)magnitude < 0x1p-14F ? subnormal : normal;
  const U32 beyond = (I32)magnitude > 0x7F800000 ? Splat<U32>(0x7E00) : Splat<U32>(0x7C00);
  const U32 bits = ((F32)magnitude < 0x1p16F ? finite : beyond) | ((U32)value >> 31) << 15;
  StoreBytes(to, __builtin_convertvector(bits, HalfU16));
}

// The upper or lower 16 bits of each lane: those of `even` in the even lanes, `odd` in the odd.
ONNX_OPS_INLINE U16 UpperHalves(U32 even, U32 odd) {
  return (U16)(even >> 16 | (odd & 0xFFFF0000));
}
ONNX_OPS_INLINE U16 LowerHalves(U32 even, U32 odd) { return (U16)((even & 0xFFFF) | odd << 16); }

template <class V>
ONNX_OPS_INLINE V Saturate(V value, LaneOf<V> high) {
  value = value > high ? Splat<V>(high) : value;
  return value < ~Splat<V>(high) ? ~Splat<V>(high) : value;
}

constexpr int EvenLanes(int lane) { return 2 * lane; }

// Halves the lanes' width, saturating. Each 16 bytes of the result hold those of `a`, then of `b`.
ONNX_OPS_INLINE I16 Narrow(I32 a, I32 b) {
  return Shuffle<EvenLanes>((I16)Saturate(a, INT16_MAX), (I16)Saturate(b, INT16_MAX));
}
ONNX_OPS_INLINE I8 Narrow(I16 a, I16 b) {
  return Shuffle<EvenLanes>((I8)Saturate(a, INT8_MAX), (I8)Saturate(b, INT8_MAX));
}

// table[index], for a table of 16 and indices of 0 to 15.
ONNX_OPS_INLINE I8 Lookup(const int8_t* table, I8 index) {
  for (int lane = 0; lane < kBytes; ++lane) index[lane] = table[static_cast<uint8_t>(index[lane])];
  return index;
}

ONNX_OPS_TARGET_END
