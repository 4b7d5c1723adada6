// A private entry for the PyTorch training module. It is not part of onnx_ops.h.
#include "cpu/add_layer_norm.h"

#include "capi/caller.h"
#include "cpu/backend.h"

// Returns as OnnxOpsRun does.
extern "C" ONNX_OPS_EXPORT const char* OnnxOpsPrivateAddLayerNorm(
    const onnx_ops::cpu::AddLayerNorm* call, OnnxOpsParallelFor parallel_for) {
  return onnx_ops::MessageOf([&] {
    OnnxOpsCall threads{};
    threads.parallel_for = parallel_for;
    onnx_ops::CallerContext context(threads);
    onnx_ops::cpu::AddLayerNormKernels().at(onnx_ops::cpu::LoadBackend())(*call, context);
  });
}
