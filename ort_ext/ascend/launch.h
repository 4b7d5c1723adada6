// One call of an aclnn operator, with the handles and memory that it needs.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ascend/cann.h"
#include "core/context.h"
#include "core/tensor.h"

namespace onnx_ops::ascend {

class Launch {
 public:
  explicit Launch(Context& context) : context_(context), cann_(LoadCann()) {}

  // Null for an absent input.
  const AclTensor* Input(const Tensor& tensor) { return Input(tensor, tensor.shape); }
  const AclTensor* Input(const Tensor& tensor, std::span<const int64_t> shape);

  // CANN writes to every output, so one that is unwanted or inactive gets scratch memory.
  const AclTensor* Output(Tensor tensor);

  // Null for an empty list.
  const AclBoolArray* Flags(std::span<const int64_t> flags);

  // Calls `<name>GetWorkspaceSize(arguments..., &size, &executor)`, then `<name>`. No header checks
  // the arguments: each must have exactly the documented C type.
  template <class... Arguments>
  void Run(const std::string& name, Arguments... arguments) {
    const std::string planner = name + "GetWorkspaceSize";
    using Plan = Status (*)(Arguments..., uint64_t*, AclExecutor**);
    const auto plan = reinterpret_cast<Plan>(FindOperatorEntry(planner));
    const auto execute = reinterpret_cast<Execute>(FindOperatorEntry(name));
    uint64_t workspace_bytes = 0;
    AclExecutor* executor = nullptr;
    Check(plan(arguments..., &workspace_bytes, &executor), planner);
    Submit(name, execute, executor, workspace_bytes);
  }

 private:
  using Execute = Status (*)(void* workspace, uint64_t bytes, AclExecutor*, void* stream);
  template <class Object>
  using Handle = std::unique_ptr<const Object, Status (*)(const Object*)>;

  void* Scratch(size_t bytes);
  void Submit(const std::string& name, Execute execute, AclExecutor* executor, uint64_t bytes);

  Context& context_;
  const Cann& cann_;
  std::vector<Handle<AclTensor>> tensors_;
  std::vector<Handle<AclBoolArray>> flag_arrays_;
  bool uses_scratch_ = false;
};

// Queues the zeroing of an output, if it is wanted.
void Zero(const Tensor& output, Context& context);

// Waits for the stream, then copies.
void CopyToHost(const Tensor& input, void* host, Context& context);

}  // namespace onnx_ops::ascend
