// What a C caller lends to a kernel, and how it hears of a failure.
#pragma once

#include <string>

#include "capi/onnx_ops.h"
#include "core/context.h"
#include "core/error.h"

namespace onnx_ops {

class CallerContext final : public Context {
 public:
  explicit CallerContext(const OnnxOpsCall& call) : call_(call) {}

  void ParallelFor(int64_t count, Tasks tasks, void* state) override {
    if (call_.parallel_for == nullptr) {
      tasks(0, count, state);
    } else if (call_.parallel_for(0, count, 1, tasks, state) != 0) {
      throw Error("the caller's parallel_for failed");
    }
  }

  void* Stream() override { return call_.stream; }

  void* DeviceScratch(size_t bytes) override {
    void* memory = call_.allocate != nullptr ? call_.allocate(bytes) : nullptr;
    if (memory == nullptr) throw Error("cannot allocate " + std::to_string(bytes) + " bytes");
    return memory;
  }

 private:
  const OnnxOpsCall& call_;
};

template <class Action>
const char* MessageOf(Action action) noexcept {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace onnx_ops
