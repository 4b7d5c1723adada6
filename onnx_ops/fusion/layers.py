"""Linear layers: a MatMul or Gemm of activations with a stored matrix."""

import re
from dataclasses import dataclass

import onnx_ir as ir

from onnx_ops.fusion.report import Refusal
from onnx_ops.fusion.values import (
    FLOATS,
    Array,
    is_constant,
    is_op,
    operands,
    read,
    stored_sources,
)

# Narrower products gain nothing, and are seldom layers: rotary angles are one, of width 1.
_NARROWEST = 16
# Up to here, sums of 255 × 127 cannot overflow int32.
_WIDEST = 2**16
_RANKS = range(2, 9)


@dataclass(frozen=True)
class Layer:
    node: ir.Node

    @property
    def input(self) -> ir.Value:
        return operands(self.node)[0]

    @property
    def weight(self) -> ir.Value:
        return operands(self.node)[1]

    @property
    def bias(self) -> ir.Value | None:
        return next(iter(operands(self.node)[2:]), None)

    @property
    def name(self) -> str:
        return node_name(self.node)

    def matrix(self) -> Array:
        """The weight as [inputs, outputs]."""
        weight = read(self.weight)
        return weight.T if self.node.attributes.get_int("transB") else weight

    def is_named(self, pattern: str) -> bool:
        """Whether the pattern matches whole words of the module's, node's or weight's name."""
        words = ".*".join(map(re.escape, pattern.split("*")))
        names = [self.name, self.node.name, *(v.name for v in stored_sources(self.weight))]
        return any(re.search(rf"(?<![^\W_]){words}(?![^\W_])", name or "") for name in names)

    def check(self) -> None:
        """Raises Refusal unless the layer can be quantised."""
        if not is_constant(self.weight):
            raise Refusal("its weight is also a graph input, which a caller may replace")
        if self.node.attributes.get_int("transA"):
            raise Refusal("it transposes its input")
        dtype, shape = self.weight.dtype, self.weight.shape
        if dtype not in FLOATS:
            raise Refusal(f"its type is {dtype}, not float32, float16 or bfloat16")
        if shape is None or len(shape) != 2 or 0 in shape:
            raise Refusal(f"its weight is not a matrix: the shape is {shape}")
        if not _NARROWEST <= self.width <= _WIDEST:
            raise Refusal(f"its input's width is {self.width}, not {_NARROWEST} to {_WIDEST}")
        if self.input.shape is None:
            raise Refusal("its input's rank is unknown")
        if len(self.input.shape) not in _RANKS:
            raise Refusal(f"its input's rank is {len(self.input.shape)}, not 2 to 8")

    @property
    def width(self) -> int:
        assert self.weight.shape is not None
        return self.weight.shape.numpy()[self.node.attributes.get_int("transB") or 0]


def find_layers(model: ir.Model) -> list[Layer]:
    products = (node for node in model.graph.all_nodes() if is_op(node, "MatMul", "Gemm"))
    layers = (Layer(node) for node in products if len(operands(node)) >= 2)
    return [layer for layer in layers if stored_sources(layer.weight)]


def node_name(node: ir.Node) -> str:
    """The PyTorch module that made the node, where the file says. Dynamo only numbers its nodes."""
    scopes = re.findall(r"'([^']*)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", ""))
    module = scopes[-2] if len(scopes) > 1 else ""
    return str(module or node.name or node.outputs[0].name)
