// `smooth_scales` has a row per expert exactly when there is a `group_index`.
#include "generated/operators.h"

namespace onnx_ops {

void CheckRules(const DynamicQuant& op) {
  constexpr int64_t kMostExperts = 1024;
  const char* const port = "input smooth_scales";
  const bool grouped = op.in.group_index.present;
  if (grouped && !op.in.smooth_scales) Refuse(port, "a tensor beside group_index", "none");
  const auto shape = op.in.smooth_scales.shape;
  if (shape.size() == (grouped ? 1 : 2)) {
    Refuse(port, grouped ? "shape [E, H] with group_index" : "shape [H] without group_index",
           FormatShape(shape));
  }
  if (shape.size() == 2 && shape[0] > kMostExperts) {
    Refuse(port, "at most " + std::to_string(kMostExperts) + " experts", FormatShape(shape));
  }
}

}  // namespace onnx_ops
