"""Recognises a residual Add and an RMSNorm, however the exporter spelled them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from onnx_ops.fusion.report import Refusal
from onnx_ops.fusion.shapes import same_shape
from onnx_ops.fusion.values import (
    FLOATS,
    MICROSOFT,
    Array,
    is_constant,
    is_op,
    made_by,
    operands,
    origin,
    read,
    scalar,
)

SKIP_NORM = "SkipSimplifiedLayerNormalization"


@dataclass(frozen=True)
class Norm:
    """`input / sqrt(mean(input², axes) + epsilon)`, times the gammas, plus beta."""

    node: ir.Node  # the one that takes the mean
    input: ir.Value
    axes: tuple[int, ...] | None  # None: all of them, unknown, or not kept
    epsilon: float
    gammas: list[ir.Value] = field(default_factory=list)
    beta: ir.Value | None = None


@dataclass(frozen=True)
class ResidualNorm:
    """A norm that AddRmsNormDynamicQuant can replace."""

    add: ir.Node  # an Add, or onnxruntime's node for both the Add and the norm
    epsilon: float
    gamma: Array
    beta: Array | None


def find_norm(value: ir.Value) -> Norm | None:
    """The RMSNorm that computes the value, if one does."""
    for scaled, beta in _either_order(made_by(value, "Add")):
        if is_constant(beta) and (norm := _scaled_norm(scaled)):
            return replace(norm, beta=beta)
    return _scaled_norm(value)


def with_residual(norm: Norm, readers: Collection[ir.Node], width: int) -> ResidualNorm:
    """Raises Refusal unless the norm and its Add can be fused for these linear layers alone."""
    add = norm.node if norm.node.op_type == SKIP_NORM else made_by(norm.input, "Add")
    if add is None:
        raise Refusal("no residual Add comes before it")
    x1, x2 = operands(add)[:2]
    if x1.dtype not in FLOATS:
        raise Refusal(f"its residual's type is {x1.dtype}, not float32, float16 or bfloat16")
    if x1.shape is None or not same_shape(x1, x2):
        raise Refusal(f"its Add may broadcast: the shapes are {x1.shape} and {x2.shape}")
    rank = len(x1.shape)
    if norm.axes not in ((-1,), (rank - 1,)):
        raise Refusal("it does not normalise the last axis alone")
    output = operands(next(iter(readers)))[0]
    if output.shape is None or len(output.shape) != rank or x1.shape[-1] != width:
        raise Refusal(f"it may broadcast its input from {x1.shape} to {output.shape}")
    if not 0 <= norm.epsilon < np.inf:
        raise Refusal(f"its epsilon is {norm.epsilon}")
    gamma = np.ones(width, np.float32)
    for factor in norm.gammas:
        gamma *= _row(factor, width, "weight")
    beta = None if norm.beta is None else _row(norm.beta, width, "bias")
    _require_private(output, add, readers)
    return ResidualNorm(add, norm.epsilon, gamma, beta)


def residual_sum(add: ir.Node) -> ir.Value | None:
    index = 3 if add.op_type == SKIP_NORM else 0
    return add.outputs[index] if index < len(add.outputs) else None


def _scaled_norm(value: ir.Value) -> Norm | None:
    for normalised, gamma in _either_order(made_by(value, "Mul")):
        if norm := _bare_norm(normalised):
            return replace(norm, gammas=[*norm.gammas, gamma])
    return _bare_norm(value)


def _bare_norm(value: ir.Value) -> Norm | None:
    if node := made_by(value, SKIP_NORM, domain=MICROSOFT):
        x, _, gamma = operands(node)[:3]
        return Norm(node, x, (-1,), node.attributes.get_float("epsilon", 1e-12), [gamma])
    if node := made_by(value, "RMSNormalization", "SimplifiedLayerNormalization"):
        x, gamma = operands(node)[:2]
        axis, epsilon = (
            node.attributes.get_int("axis", -1),
            node.attributes.get_float("epsilon", 1e-5),
        )
        return Norm(node, x, (axis,), epsilon, [gamma])
    if node := made_by(value, "Div"):
        x, root = operands(node)
        return _norm_of(x, _base(root, 0.5))
    for x, factor in _either_order(made_by(value, "Mul")):
        if norm := _norm_of(x, _base(factor, -0.5)):
            return norm
    return None


def _norm_of(x: ir.Value, variance: ir.Value | None) -> Norm | None:
    """Matches `variance` with `mean(x²) + epsilon`."""
    for mean, addend in _either_order(made_by(variance, "Add") if variance else None):
        node, epsilon = made_by(mean, "ReduceMean"), scalar(addend)
        if node and epsilon is not None:
            squared = _base(operands(node)[0], 2)
            if squared and origin(squared) is origin(x):
                return Norm(node, x, _kept_axes(node), epsilon)
    return None


def _base(value: ir.Value, exponent: float) -> ir.Value | None:
    """What the value is this power of."""
    node = made_by(value, "Pow", "Sqrt", "Mul", "Reciprocal", "Div")
    if node is None:
        return None
    first, last = operands(node)[0], operands(node)[-1]
    match node.op_type:
        case "Pow" if scalar(last) == exponent:
            return first
        case "Sqrt" if exponent == 0.5:
            return first
        case "Mul" if exponent == 2 and origin(first) is origin(last):
            return first
        case "Reciprocal" if exponent < 0:
            return _base(first, -exponent)
        case "Div" if exponent < 0 and scalar(first) == 1:
            return _base(last, -exponent)
    return None


def _kept_axes(mean: ir.Node) -> tuple[int, ...] | None:
    if not mean.attributes.get_int("keepdims", 1):
        return None
    for axes in operands(mean)[1:]:
        return tuple(read(axes).ravel().tolist()) if is_constant(axes) else None
    return tuple(mean.attributes.get_ints("axes", ())) or None


def _either_order(node: ir.Node | None) -> Iterator[tuple[ir.Value, ir.Value]]:
    if node:
        a, b = operands(node)
        yield from ((a, b), (b, a))


def _row(value: ir.Value, width: int, role: str) -> Array:
    if not is_constant(value):
        raise Refusal(f"its {role} is not constant")
    array = read(value)
    if array.size != 1 and (array.size, array.shape[-1]) != (width, width):
        raise Refusal(f"its {role} differs between rows: the shape is {list(array.shape)}")
    return np.broadcast_to(array.ravel(), width).astype(np.float32)


def _require_private(output: ir.Value, add: ir.Node, readers: Collection[ir.Node]) -> None:
    """The fused operator gives the sum and the codes, so nothing else may be needed elsewhere."""
    total = residual_sum(add)
    inside: dict[ir.Node, None] = {}
    pending = [output]
    while pending:
        value = pending.pop()
        node = value.producer()
        if node and node not in inside and origin(value) is not total and not is_constant(value):
            inside[node] = None
            pending += [] if node is add else operands(node)
    if any(node.graph is not add.graph for node in (*inside, *readers)):
        raise Refusal("its Add and its layers are in different graphs")
    for value in (value for node in inside for value in node.outputs if value is not total):
        if value.is_graph_output():
            raise Refusal(f"{value.name!r} is also an output of the graph")
        for node in value.consumers():
            allowed = value is output and (node in readers or is_op(node, "Shape"))
            if node not in inside and not allowed:
                raise Refusal(f"{value.name!r} is also read by {node.op_type} node {node.name!r}")
