#include "core/backend.h"

namespace onnx_ops {

Backend& BackendOf(Device device) {
  static constinit std::array<Backend, 3> backends{};
  return backends[static_cast<size_t>(device)];
}

void Run(Device device, Call& call, Context& context) {
  const Backend& backend = BackendOf(device);
  const Backend::Kernel kernel = backend.kernels[call.signature.index];
  if (kernel == nullptr) throw Error("this build of the library has no kernel for the device");
  for (Tensor& output : call.outputs) {
    if (output && output.inactive) {
      backend.zero(output.data, output.Bytes(), context);
      output.present = false;
    }
  }
  kernel(call, context);
}

}  // namespace onnx_ops
