#pragma once

#include "core/call.h"

namespace onnx_ops {

// Checks a call whose attributes passed CheckAttributes, and fills in the type and shape of
// every output. It refuses at the first mismatch, in the words of onnx_ops/schema/inference.py.
void Infer(Call& call);

}  // namespace onnx_ops
