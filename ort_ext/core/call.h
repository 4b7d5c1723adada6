// One use of an operator. Rules and kernels read it by name, through generated/operators.h.
#pragma once

#include <array>
#include <vector>

#include "core/error.h"
#include "core/signature.h"
#include "core/tensor.h"

namespace onnx_ops {

inline constexpr size_t kMaxRank = 8;

// A value for each declared attribute, in order.
using Attributes = std::vector<AttributeValue>;

struct Call {
  Call(const Signature& signature, const Attributes& attributes)
      : signature(signature), attributes(attributes) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Signature& signature;
  const Attributes& attributes;
  std::array<Tensor, kMaxPorts> inputs;
  std::array<Tensor, kMaxPorts> outputs;
  // What the outputs' shapes point into. A form has at most two groups of axes.
  std::array<std::array<int64_t, 3 * kMaxRank>, kMaxPorts> output_dims;
};

}  // namespace onnx_ops
