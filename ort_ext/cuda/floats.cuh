// The float32 values that one thread works on at a time, in registers.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define ONNX_OPS_DEVICE __device__ __forceinline__

namespace onnx_ops::cuda {

template <class To, class From>
ONNX_OPS_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// Unrolled, because an array leaves the registers if an index is not a constant.
template <int kCount, class Body>
ONNX_OPS_DEVICE void Repeat(Body body) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) body(i);
}

template <int N>
struct Floats {
  float lanes[N];
};

// A float stands for the same value in every lane.
ONNX_OPS_DEVICE float Lane(float x, int /*lane*/) { return x; }
template <int N>
ONNX_OPS_DEVICE float Lane(const Floats<N>& x, int lane) {
  return x.lanes[lane];
}

template <class Function, int N, class... Rest>
ONNX_OPS_DEVICE Floats<N> Map(Function function, const Floats<N>& first, const Rest&... rest) {
  Floats<N> result;
  Repeat<N>([&](int i) { result.lanes[i] = function(first.lanes[i], Lane(rest, i)...); });
  return result;
}

template <int N, class B>
ONNX_OPS_DEVICE Floats<N> operator+(const Floats<N>& a, const B& b) {
  return Map([](float x, float y) { return x + y; }, a, b);
}

template <int N, class B>
ONNX_OPS_DEVICE Floats<N> operator-(const Floats<N>& a, const B& b) {
  return Map([](float x, float y) { return x - y; }, a, b);
}

template <int N, class B>
ONNX_OPS_DEVICE Floats<N> operator*(const Floats<N>& a, const B& b) {
  return Map([](float x, float y) { return x * y; }, a, b);
}

template <int N, class B, class C>
ONNX_OPS_DEVICE Floats<N> MulAdd(const Floats<N>& a, const B& b, const C& c) {
  return Map([](float x, float y, float z) { return fmaf(x, y, z); }, a, b, c);
}

template <int N, class B>
ONNX_OPS_DEVICE void AddProducts(float& total, const Floats<N>& a, const B& b) {
  Repeat<N>([&](int i) { total = fmaf(a.lanes[i], Lane(b, i), total); });
}

// These order as the magnitudes do, with NaN above infinity.
ONNX_OPS_DEVICE uint32_t MagnitudeBits(float x) { return BitCast<uint32_t>(x) & 0x7FFFFFFF; }

}  // namespace onnx_ops::cuda
