#pragma once

#include <cstdint>
#include <span>

namespace onnx_ops {

// The rule on `group_index` that needs its values, for kernels that can read them.
void CheckEnds(std::span<const int32_t> ends, int64_t rows);

}  // namespace onnx_ops
