// Each file in kernels/ registers itself. Nothing calls CUDA until an operator runs.
#include "cuda/launch.cuh"

namespace onnx_ops::cuda {
namespace {

void Zero(void* data, size_t bytes, Context& context) {
  Check(cudaMemsetAsync(data, 0, bytes, StreamOf(context)));
}

[[maybe_unused]] const auto registered = BackendOf(Device::kCuda).zero = Zero;

}  // namespace
}  // namespace onnx_ops::cuda
