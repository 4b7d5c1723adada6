#pragma once

namespace onnx_ops::cpu {

// Installs the kernels of the best instruction set, or of the one that ONNX_OPS_ISA names, and
// returns its name. It chooses once per process, and throws if the CPU lacks the named one.
const char* LoadBackend();

}  // namespace onnx_ops::cpu
