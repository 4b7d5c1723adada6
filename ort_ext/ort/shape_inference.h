#pragma once

#include "core/signature.h"
#include "ort/abi.h"

namespace onnx_ops::ort {

// Sets the outputs' types and shapes while a session loads. onnxruntime ignores a failure here,
// so a broken node is let through, for its kernel to refuse with a message.
void InferShapes(const Signature& signature, OrtShapeInferContext* context);

}  // namespace onnx_ops::ort
