// Vectors of the compilers' vector extensions: arithmetic and comparison work lane by lane, `?:`
// selects, and a cast between vectors keeps the bits.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cpu/vector/target.h"

static_assert(std::endian::native == std::endian::little);

ONNX_OPS_TARGET_BEGIN

inline constexpr int kBytes = ONNX_OPS_VECTOR_BYTES;
inline constexpr int kLanes = kBytes / 4;

using F32 = float __attribute__((vector_size(kBytes)));
using I32 = int32_t __attribute__((vector_size(kBytes)));
using U32 = uint32_t __attribute__((vector_size(kBytes)));
using I16 = int16_t __attribute__((vector_size(kBytes)));
using U16 = uint16_t __attribute__((vector_size(kBytes)));
using I8 = int8_t __attribute__((vector_size(kBytes)));
using U8 = uint8_t __attribute__((vector_size(kBytes)));
using I64 = int64_t __attribute__((vector_size(kBytes)));
using HalfU16 = uint16_t __attribute__((vector_size(kBytes / 2)));
using HalfU8 = uint8_t __attribute__((vector_size(kBytes / 2)));

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class V>
ONNX_OPS_INLINE V Splat(LaneOf<V> value) {
  return value - V{};  // not a sum, which would turn -0 into 0
}

template <class V>
ONNX_OPS_INLINE V LoadBytes(const void* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
ONNX_OPS_INLINE void StoreBytes(void* to, V vector) {
  std::memcpy(to, &vector, sizeof(V));
}

template <class V, int (*kSource)(int), int... kLane>
ONNX_OPS_INLINE V ShuffleLanes(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){kSource(kLane)...});
#endif
}

// Lane `i` of the result is lane `kSource(i)` of `a` followed by `b`.
template <int (*kSource)(int), class V>
ONNX_OPS_INLINE V Shuffle(V a, V b) {
  constexpr int kCount = sizeof(V) / sizeof(LaneOf<V>);
  return ShuffleLanes<V, kSource>(a, b, std::make_integer_sequence<int, kCount>());
}

ONNX_OPS_TARGET_END
