// A private entry for the PyTorch training module. It is not part of onnx_ops.h.
#include "cpu/add_layer_norm.h"

#include <stdexcept>
#include <string>

#include "capi/onnx_ops.h"
#include "cpu/backend.h"

namespace {

class HostThreads final : public onnx_ops::Context {
 public:
  explicit HostThreads(OnnxOpsParallelFor parallel_for) : parallel_for_(parallel_for) {}

  void ParallelFor(int64_t count, Tasks tasks, void* state) override {
    if (parallel_for_(0, count, 1, tasks, state) != 0) throw std::runtime_error("a thread failed");
  }
  void* Stream() override { return nullptr; }
  void* DeviceScratch(size_t /*bytes*/) override { return nullptr; }

 private:
  OnnxOpsParallelFor parallel_for_;
};

}  // namespace

// Returns as OnnxOpsRun does.
extern "C" ONNX_OPS_EXPORT const char* OnnxOpsPrivateAddLayerNorm(
    const onnx_ops::cpu::AddLayerNorm* call, OnnxOpsParallelFor parallel_for) {
  thread_local std::string message;
  try {
    HostThreads threads(parallel_for);
    onnx_ops::cpu::AddLayerNormKernels().at(onnx_ops::cpu::LoadBackend())(*call, threads);
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
