// Rows of float32 that a kernel keeps between passes.
#pragma once

#include <memory>
#include <new>

#include "cpu/rows.h"

ONNX_OPS_TARGET_BEGIN

// Padded, so that a Tail needs no care, and in whatever order the Floats came.
class ScratchRow {
 public:
  explicit ScratchRow(float* data) : data_(data) {}

  template <class At>
  ONNX_OPS_INLINE Floats Get(At at) const {
    return Load(data_, Whole{at.column});
  }
  template <class At>
  ONNX_OPS_INLINE void Set(At at, Floats x) const {
    Store(data_, Whole{at.column}, x);
  }

 private:
  float* data_;
};

// Uninitialised.
class Scratch {
 public:
  Scratch(int64_t rows, int64_t width)
      : stride_((width + kStep - 1) / kStep * kStep),
        memory_(new float[rows * stride_ + kStep]),
        first_(memory_.get() + -reinterpret_cast<uintptr_t>(memory_.get()) % kBytes / 4) {}

  ScratchRow operator[](int64_t row) const { return ScratchRow(first_ + row * stride_); }

 private:
  int64_t stride_;
  std::unique_ptr<float[]> memory_;
  float* first_;
};

ONNX_OPS_TARGET_END
