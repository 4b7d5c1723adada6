// Walking along a row of any width, and moving its elements to and from Floats.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "core/tensor.h"
#include "cpu/vector/floats.h"

ONNX_OPS_TARGET_BEGIN

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Calls `body` with a value of the C++ type of a 16-bit float.
template <class Body>
void WithHalfType(DType type, const Body& body) {
  type == DType::kFloat16 ? body(Float16{}) : body(BFloat16{});
}

template <class Body>
void WithFloatType(DType type, const Body& body) {
  type == DType::kFloat32 ? body(float{}) : WithHalfType(type, body);
}

// bfloat16 widens fastest into its even elements and its odd ones, so its Floats keep that order.
// Arithmetic does not mind, as long as all operands of a row agree.
template <class T>
inline constexpr bool kEvenOdd = std::is_same_v<T, BFloat16>;

// Where a step stands in its row. A Tail is short: loads pad it with zeros, and stores stop at its
// end, so that nothing outside the row is touched.
struct Whole {
  int64_t column;
};
struct Tail {
  int64_t column;
  int64_t count;
};

template <class Body>
ONNX_OPS_INLINE void ForEachStep(int64_t width, const Body& body) {
  int64_t column = 0;
  for (; column + kStep <= width; column += kStep) body(Whole{column});
  if (column < width) body(Tail{column, width - column});
}

ONNX_OPS_INLINE Floats Load(const float* row, Whole at) {
  return {LoadBytes<F32>(row + at.column), LoadBytes<F32>(row + at.column + kLanes)};
}
ONNX_OPS_INLINE Floats Load(const Float16* row, Whole at) {
  return {FromFloat16(LoadBytes<HalfU16>(row + at.column)),
          FromFloat16(LoadBytes<HalfU16>(row + at.column + kLanes))};
}
ONNX_OPS_INLINE Floats Load(const BFloat16* row, Whole at) {
  const U32 pairs = LoadBytes<U32>(row + at.column);
  return {(F32)(pairs << 16), (F32)(pairs & 0xFFFF0000)};
}

template <class T>
ONNX_OPS_INLINE Floats Load(const T* row, Tail at, T padding = T{}) {
  std::array<T, kStep> padded;
  padded.fill(padding);
  std::copy_n(row + at.column, at.count, padded.data());
  return Load(padded.data(), Whole{0});
}

template <int kParity>
constexpr int EveryOther(int lane) {
  return 2 * lane + kParity;
}
template <int kHalf>
constexpr int Zipped(int lane) {
  return lane % 2 * kLanes + kHalf * kLanes / 2 + lane / 2;
}

// Between the elements' own order and that of T's Floats.
template <class T>
ONNX_OPS_INLINE Floats ToOrderOf(Floats x) {
  if constexpr (!kEvenOdd<T>) return x;
  return {Shuffle<EveryOther<0>>(x.a, x.b), Shuffle<EveryOther<1>>(x.a, x.b)};
}
template <class T>
ONNX_OPS_INLINE Floats FromOrderOf(Floats x) {
  if constexpr (!kEvenOdd<T>) return x;
  return {Shuffle<Zipped<0>>(x.a, x.b), Shuffle<Zipped<1>>(x.a, x.b)};
}

// Rounding looks at no exponent, so it would carry through a NaN whose lower 16 bits are set.
// Only a float32 input can bring such a NaN: pass those through WithoutPayload.
ONNX_OPS_INLINE U16 ToBFloat16(Floats x) {
  const U16 upper = UpperHalves((U32)x.a, (U32)x.b);
  const U16 lower = LowerHalves((U32)x.a, (U32)x.b);
  const I16 rounds_up = (I16)((lower ^ 0x8000) | (upper & 1)) > 0;
  return upper - (U16)rounds_up;
}

ONNX_OPS_INLINE float WithoutPayload(float x) {
  return x == x ? x : std::numeric_limits<float>::quiet_NaN();
}

// Whether stores to a tensor go past the cache. That saves reading each line before it is written,
// but takes the result away from its consumer, so it is only for what would not stay cached anyway.
class Writer {
 public:
  Writer() = default;
  Writer(const Tensor& tensor, int64_t row_width)
      : streaming_(tensor && tensor.Bytes() >= kStreamingBytes &&
                   (reinterpret_cast<uintptr_t>(tensor.data) |
                    static_cast<uintptr_t>(row_width * BitsOf(tensor.type) / 8)) %
                           kBytes ==
                       0) {}

  ONNX_OPS_INLINE void Put(void* to, U8 bytes) const {
    streaming_ ? StoreStreaming(to, bytes) : StoreBytes(to, bytes);
  }

  // Each thread calls it after its last Put.
  ONNX_OPS_INLINE void Finish() const {
    if (streaming_) FinishStreaming();
  }

 private:
  static constexpr size_t kStreamingBytes = size_t{16} << 20;
  bool streaming_ = false;
};

ONNX_OPS_INLINE void Store(float* row, Whole at, Floats x, Writer writer = {}) {
  writer.Put(row + at.column, (U8)x.a);
  writer.Put(row + at.column + kLanes, (U8)x.b);
}
ONNX_OPS_INLINE void Store(Float16* row, Whole at, Floats x, Writer writer = {}) {
  writer.Put(row + at.column, (U8)ToFloat16(x.a, x.b));
}
ONNX_OPS_INLINE void Store(BFloat16* row, Whole at, Floats x, Writer writer = {}) {
  writer.Put(row + at.column, (U8)ToBFloat16(x));
}

template <class T>
ONNX_OPS_INLINE void Store(T* row, Tail at, Floats x, Writer /*writer*/ = {}) {
  std::array<T, kStep> padded;
  Store(padded.data(), Whole{0}, x);
  std::copy_n(padded.data(), at.count, row + at.column);
}

// A row's second pass reads only cached data, so it asks for the next row meanwhile.
template <class T>
ONNX_OPS_INLINE void Prefetch(const T* row, Whole at) {
  for (size_t byte = 0; byte < kStep * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(row + at.column) + byte, 0, 2);
  }
}
template <class T>
ONNX_OPS_INLINE void Prefetch(const T* /*row*/, Tail /*at*/) {}

ONNX_OPS_TARGET_END
