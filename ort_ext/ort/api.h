// The running onnxruntime's functions.
#pragma once

#include <array>
#include <memory>

#include "core/tensor.h"
#include "ort/abi.h"

namespace onnx_ops::ort {

namespace abi {
struct Functions {
#define ONNX_OPS_DECLARE(position, name, Result, ...) Result (*name)(__VA_ARGS__);
  ONNX_OPS_FOR_EACH_ORT_FUNCTION(ONNX_OPS_DECLARE)
#undef ONNX_OPS_DECLARE
};
}  // namespace abi

using Version = std::array<int, 3>;

// Set by Connect.
extern abi::Functions api;
extern Version runtime_version;

// Returns a failure if the runtime is too old.
OrtStatus* Connect(const abi::ApiBase& base);

// Both take the status over. Check throws a failure's message.
void Check(OrtStatus* status);
bool Succeeded(OrtStatus* status);

// For callbacks, through which no exception may pass.
template <class Action>
OrtStatus* StatusOf(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(abi::kInvalidArgument, error.what());
  }
}

DType FromOnnx(abi::ElementType type);
inline abi::ElementType ToOnnx(DType type) {
  return static_cast<abi::ElementType>(Facts(type).onnx_number);
}

}  // namespace onnx_ops::ort
