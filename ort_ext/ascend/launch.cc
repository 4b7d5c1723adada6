#include "ascend/launch.h"

#include <algorithm>

#include "core/backend.h"

namespace onnx_ops::ascend {
namespace {

void ZeroBytes(void* data, size_t bytes, Context& context) {
  Check(LoadCann().aclrtMemsetAsync(data, bytes, 0, bytes, context.Stream()), "aclrtMemsetAsync");
}

bool RegisterZeroing() noexcept {
  BackendOf(Device::kAscend).zero = ZeroBytes;
  return true;
}

[[maybe_unused]] const bool registered = RegisterZeroing();

}  // namespace

const AclTensor* Launch::Input(const Tensor& tensor, std::span<const int64_t> shape) {
  if (!tensor) return nullptr;
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  Handle<AclTensor> handle(
      cann_.aclCreateTensor(shape.data(), shape.size(), static_cast<int>(tensor.type),
                            strides.data(), 0, kFormatNd, shape.data(), shape.size(), tensor.data),
      cann_.aclDestroyTensor);
  if (!handle) throw Error("aclCreateTensor failed for shape " + FormatShape(shape));
  return tensors_.emplace_back(std::move(handle)).get();
}

const AclTensor* Launch::Output(Tensor tensor) {
  if (!tensor) {
    tensor.data = Scratch(tensor.Bytes());
    tensor.present = true;
  }
  return Input(tensor);
}

const AclBoolArray* Launch::Flags(std::span<const int64_t> flags) {
  if (flags.empty()) return nullptr;
  const auto values = std::make_unique<bool[]>(flags.size());
  std::ranges::transform(flags, values.get(), [](int64_t flag) { return flag != 0; });
  Handle<AclBoolArray> handle(cann_.aclCreateBoolArray(values.get(), flags.size()),
                              cann_.aclDestroyBoolArray);
  if (!handle) throw Error("aclCreateBoolArray failed");
  return flag_arrays_.emplace_back(std::move(handle)).get();
}

void* Launch::Scratch(size_t bytes) {
  uses_scratch_ = true;
  return context_.DeviceScratch(bytes);
}

void Launch::Submit(const std::string& name, Execute execute, AclExecutor* executor,
                    uint64_t bytes) {
  // A launch consumes its executor. Until then it is ours to free.
  std::unique_ptr<AclExecutor, Status (*)(AclExecutor*)> owned(executor,
                                                               cann_.aclDestroyAclOpExecutor);
  void* const stream = context_.Stream();
  void* const workspace = bytes > 0 ? Scratch(bytes) : nullptr;
  const Status launched = execute(workspace, bytes, owned.release(), stream);
  // Scratch goes back to the session's arena when the kernel returns, and from there to runs on
  // other streams. Even a failed launch may have queued work.
  const Status finished = uses_scratch_ ? cann_.aclrtSynchronizeStream(stream) : 0;
  Check(launched, name);
  Check(finished, "aclrtSynchronizeStream after " + name);
}

void Zero(const Tensor& output, Context& context) {
  if (output) ZeroBytes(output.data, output.Bytes(), context);
}

void CopyToHost(const Tensor& input, void* host, Context& context) {
  const Cann& cann = LoadCann();
  Check(cann.aclrtSynchronizeStream(context.Stream()), "aclrtSynchronizeStream");
  Check(cann.aclrtMemcpy(host, input.Bytes(), input.data, input.Bytes(), kDeviceToHost),
        "aclrtMemcpy");
}

}  // namespace onnx_ops::ascend
