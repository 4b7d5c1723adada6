#include "ort/api.h"

#include <cstring>
#include <mutex>
#include <sstream>

#include "core/error.h"

namespace onnx_ops::ort {

abi::Functions api;
Version runtime_version;

namespace {

constexpr Version kOldest{1, 24, 1};

Version ParseVersion(const char* text) {
  Version version{};
  char dot = 0;
  std::istringstream(text) >> version[0] >> dot >> version[1] >> dot >> version[2];
  return version;
}

template <class Function>
void Load(Function& function, const OrtApi* table, size_t position) {
  function = reinterpret_cast<const Function*>(table)[position];
}

}  // namespace

OrtStatus* Connect(const abi::ApiBase& base) {
  const Version version = ParseVersion(base.GetVersionString());
  if (version < kOldest) {
    decltype(api.CreateStatus) create_status = nullptr;
    Load(create_status, base.GetApi(1), 0);
    const std::string message = "cann-onnx-ops needs onnxruntime 1.24.1 or newer, found ";
    return create_status(abi::kInvalidArgument, (message + base.GetVersionString()).c_str());
  }
  static std::once_flag once;
  std::call_once(once, [&] {
    const OrtApi* table = base.GetApi(abi::kVersion);
#define ONNX_OPS_LOAD(position, name, ...) Load(api.name, table, position);
    ONNX_OPS_FOR_EACH_ORT_FUNCTION(ONNX_OPS_LOAD)
#undef ONNX_OPS_LOAD
    runtime_version = version;
  });
  return nullptr;
}

void Check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  throw Error(message);
}

bool Succeeded(OrtStatus* status) {
  if (status != nullptr) api.ReleaseStatus(status);
  return status == nullptr;
}

DType FromOnnx(abi::ElementType type) {
  for (const DTypeFacts& facts : kDTypes) {
    if (type != abi::kUndefinedType && facts.onnx_number == type) return facts.type;
  }
  return DType::kUndefined;
}

}  // namespace onnx_ops::ort
