// Symmetric quantisation with a scale per row: the last pass of the dynamic quantisers.
#pragma once

#include <cmath>

#include "cpu/code_rows.h"
#include "cpu/scratch.h"

ONNX_OPS_TARGET_BEGIN

template <class T>
class RowQuantizer {
 public:
  // The rows to prefetch meanwhile.
  struct Ahead {
    const T* first;
    const T* second;
  };

  // Either output may be absent.
  RowQuantizer(const Tensor& codes, const Tensor& scales, int64_t width)
      : codes_(codes.As<uint8_t>()),
        scales_(scales.As<float>()),
        width_(width),
        row_bytes_(width * BitsOf(codes.type) / 8),
        qmax_(Facts(codes.type).qmax),
        writer_(codes, width) {
    WithCodeType<DType::kInt8, DType::kInt4, DType::kHifloat8, DType::kFloat8E5M2,
                 DType::kFloat8E4M3Fn>(codes.type, [&](auto type) {
      tame_ = Encoder<type(), true>;
      wild_ = Encoder<type(), false>;
    });
  }

  bool Wanted() const { return codes_ != nullptr || scales_ != nullptr; }

  // Quantises `gain * values`, where `peak` is the largest magnitude in `values`.
  ONNX_OPS_INLINE void Quantize(int64_t row, ScratchRow values, float peak, float gain,
                                Ahead ahead) const {
    const float scale = peak * gain / qmax_;
    if (scales_ != nullptr) scales_[row] = scale;
    if (codes_ == nullptr) return;
    uint8_t* const codes = codes_ + row * row_bytes_;
    if (peak >= kSmallPeak && std::isfinite(scale) && scale > 0) [[likely]] {
      tame_(codes, values, qmax_ / peak, width_, writer_, ahead);
    } else {
      QuantizeUnusual(codes, values, peak, scale, ahead);
    }
  }

  void Finish() const { writer_.Finish(); }

 private:
  // qmax divided by anything smaller could overflow.
  static constexpr float kSmallPeak = 0x1p-100F;

  template <DType kType, bool kTame>
  static void Encoder(uint8_t* codes, ScratchRow values, float factor, int64_t width, Writer writer,
                      Ahead ahead) {
    EncodeRow<kType, T, kTame>(codes, width, writer, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
      Prefetch(ahead.first, at);
      Prefetch(ahead.second, at);
      return values.Get(at) * All(factor);
    });
  }

  void QuantizeUnusual(uint8_t* codes, ScratchRow values, float peak, float scale,
                       Ahead ahead) const {
    if (scale == 0) {
      std::fill_n(codes, row_bytes_, 0);
    } else if (std::isfinite(scale)) {
      constexpr float kLift = 0x1p64F;
      ForEachStep(width_, [&](auto at) { values.Set(at, values.Get(at) * All(kLift)); });
      tame_(codes, values, qmax_ / (peak * kLift), width_, writer_, ahead);
    } else {
      wild_(codes, values, 1 / scale, width_, writer_, ahead);
    }
  }

  using Encode = void (*)(uint8_t*, ScratchRow, float, int64_t, Writer, Ahead);

  uint8_t* codes_;
  float* scales_;
  int64_t width_;
  int64_t row_bytes_;
  float qmax_;
  Writer writer_;
  Encode tame_ = nullptr;
  Encode wild_ = nullptr;
};

ONNX_OPS_TARGET_END
