// Symmetric quantisation with a scale per row: the last pass of the dynamic quantisers.
#pragma once

#include <cmath>

#include "cpu/code_rows.h"
#include "cpu/scratch.h"

ONNX_OPS_TARGET_BEGIN

template <class Body>
ONNX_OPS_INLINE void WithAnyCodeType(DType type, const Body& body) {
  WithCodeType<DType::kInt8, DType::kInt4, DType::kHifloat8, DType::kFloat8E5M2,
               DType::kFloat8E4M3Fn>(type, body);
}

// For values in the order of T.
template <class T>
class RowQuantizer {
 public:
  // Either output may be absent.
  RowQuantizer(const Tensor& codes, const Tensor& scales, int64_t width)
      : codes_(codes.As<uint8_t>()),
        scales_(scales.As<float>()),
        type_(codes.type),
        qmax_(Facts(codes.type).qmax),
        width_(width),
        row_bytes_(width * BitsOf(codes.type) / 8) {}

  bool Wanted() const { return codes_ != nullptr || scales_ != nullptr; }

  // Quantises `gain * values`, where `peak` is the largest magnitude in `values`. It calls
  // `meanwhile` with each step, once that step of `values` is free to be overwritten.
  template <class Meanwhile>
  ONNX_OPS_INLINE void Quantize(int64_t row, ScratchRow values, float peak, float gain,
                                const Meanwhile& meanwhile) const {
    const float scale = peak * gain / qmax_;
    if (scales_ != nullptr) scales_[row] = scale;
    if (codes_ == nullptr || peak < kSmallPeak || !std::isnormal(scale)) [[unlikely]] {
      if (codes_ != nullptr) EncodeUnusual(codes_ + row * row_bytes_, values, peak, scale);
      ForEachStep(width_, meanwhile);
      return;
    }
    uint8_t* const codes = codes_ + row * row_bytes_;
    const Floats factor = All(qmax_ / peak);
    WithAnyCodeType(type_, [&](auto type) ONNX_OPS_INLINE_LAMBDA {
      EncodeRow<type(), T, Known::kInRange>(codes, width_, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
        const Floats scaled = values.Get(at) * factor;
        meanwhile(at);
        return scaled;
      });
    });
  }

 private:
  // qmax divided by anything smaller could overflow.
  static constexpr float kSmallPeak = 0x1p-100F;

  [[gnu::noinline]] void EncodeUnusual(uint8_t* codes, ScratchRow values, float peak,
                                       float scale) const {
    if (scale == 0) {
      std::fill_n(codes, row_bytes_, 0);
      return;
    }
    const float lift = peak < kSmallPeak ? 0x1p64F : 1;
    const float factor = std::isfinite(scale) ? qmax_ / (peak * lift) : 1 / scale;
    WithAnyCodeType(type_, [&](auto type) {
      EncodeRow<type(), T, Known::kNothing>(codes, width_, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
        return values.Get(at) * All(lift) * All(factor);
      });
    });
  }

  uint8_t* codes_;
  float* scales_;
  DType type_;
  float qmax_;
  int64_t width_;
  int64_t row_bytes_;
};

ONNX_OPS_TARGET_END
