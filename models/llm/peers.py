"""onnxruntime's own quantisers, which `fuse` is compared with."""

from pathlib import Path

import onnx
import onnx_ir as ir
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


def dynamic(source: Path, target: Path, *, seven_bits: bool) -> None:
    quantize_dynamic(
        _untied(source),
        target,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=seven_bits,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def nbits(source: Path, target: Path) -> None:
    # Level 4 computes in int8, which is its fastest.
    quantiser = MatMulNBitsQuantizer(
        _untied(source), bits=8, block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    onnx.save(quantiser.model.model, target)


def _untied(source: Path) -> onnx.ModelProto:
    """With `lm_head`'s own copy of the embedding. The quantisers would leave that layer out."""
    model = ir.external_data.load_to_model(ir.load(source))
    for node in model.graph:
        if node.op_type == "Transpose" and node.inputs[0] and node.inputs[0].const_value:
            weight = ir.Value(
                name="lm_head", const_value=ir.tensor(node.inputs[0].const_value.numpy().T.copy())
            )
            model.graph.register_initializer(weight)
            node.outputs[0].replace_all_uses_with(weight)
            model.graph.remove(node, safe=True)
    return ir.to_proto(model)
