// The forward pass that AddLayerNormGrad belongs to. It is no CANN operator and never enters a
// graph: only the PyTorch training module calls it, having checked the shapes itself.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "core/context.h"

namespace onnx_ops::cpu {

// `onnx_ops/torch/_layer_norm_kernel.py` mirrors this layout.
struct AddLayerNorm {
  const void* x1;  // x1, x2, y and sum are [rows, width] of `type`
  const void* x2;
  const float* gamma;
  const float* beta;
  void* y;
  void* sum;
  float* mean;
  float* rstd;
  int64_t rows;
  int64_t width;
  float epsilon;
  int32_t type;  // CANN's number
};

// By the name of the instruction set.
inline auto& AddLayerNormKernels() {
  static std::map<std::string_view, void (*)(const AddLayerNorm&, Context&)> kernels;
  return kernels;
}

}  // namespace onnx_ops::cpu
