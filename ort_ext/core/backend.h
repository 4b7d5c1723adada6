// The kernels of each device.
#pragma once

#include "core/call.h"
#include "core/context.h"

namespace onnx_ops {

enum class Device : uint8_t { kCpu, kCuda, kAscend };

struct Backend {
  // Sees a checked call, in which inactive outputs are absent. There may be no rows.
  using Kernel = void (*)(Call&, Context&);

  std::array<Kernel, kOperatorCount> kernels{};  // null where the device has none
  void (*zero)(void* data, size_t bytes, Context&) = nullptr;
};

Backend& BackendOf(Device device);

// A device kernel's file ends with: const bool registered = Register<Op, Run>(Device::kCuda);
template <class Op, void (*kRun)(const Op&, Context&)>
bool Register(Device device) noexcept {
  BackendOf(device).kernels[Op::kIndex] = [](Call& call, Context& context) {
    kRun(Op(call), context);
  };
  return true;
}

// Runs a call that passed Infer, and whose outputs have memory.
void Run(Device device, Call& call, Context& context);

}  // namespace onnx_ops
