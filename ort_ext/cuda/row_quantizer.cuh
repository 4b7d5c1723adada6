// Symmetric quantisation with a scale per row: the last passes of the dynamic quantisers.
#pragma once

#include "cuda/encoders.cuh"

namespace onnx_ops::cuda {

class RowQuantizer {
 public:
  // Either output may be absent.
  RowQuantizer(const Tensor& codes, const Tensor& scales)
      : codes_(codes.As<uint8_t>()),
        scales_(scales.As<float>()),
        type_(codes.type),
        qmax_(Facts(codes.type).qmax) {}

  ONNX_OPS_DEVICE bool Wanted() const { return codes_ != nullptr || scales_ != nullptr; }

  // A row that is not `valid` comes out as a row of NaN would.
  template <class Tile, class Values>
  ONNX_OPS_DEVICE void Quantize(Tile& tile, int64_t row, int width, const Values& values,
                                bool valid = true) const {
    using At = typename Tile::At;
    uint32_t largest = valid ? 0 : MagnitudeBits(NAN);
    tile.ForEach([&](At at) {
      const Floats<At::kLanes> x = values(at);
      Repeat<At::kLanes>([&](int i) { largest = max(largest, MagnitudeBits(x.lanes[i])); });
    });
    const float peak =
        BitCast<float>(tile.Reduce(largest, 0U, [](uint32_t a, uint32_t b) { return max(a, b); }));
    const float scale = peak / qmax_;
    if (scales_ != nullptr && threadIdx.x == 0) scales_[row] = scale;
    if (codes_ == nullptr) return;

    // qmax divided by a tiny peak would overflow.
    const float lift = peak < 0x1p-100F ? 0x1p64F : 1;
    const float factor = scale == 0 ? 0 : qmax_ / (peak * lift);
    // Adding -0 changes nothing, and adding +0 clears the signs of a row of zeros.
    const float zero = scale == 0 ? 0.0F : -0.0F;
    EncodeRowAs<DType::kInt8, DType::kInt4, DType::kHifloat8, DType::kFloat8E5M2,
                DType::kFloat8E4M3Fn>(type_, tile, codes_, row, width, [&](At at) {
      return MulAdd(values(at) * lift, factor, zero);
    });
  }

 private:
  uint8_t* codes_;
  float* scales_;
  DType type_;
  float qmax_;
};

}  // namespace onnx_ops::cuda
