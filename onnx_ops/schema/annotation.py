"""Brings a model to the state in which every node of ours can be read on its own."""

import contextlib
from collections.abc import Iterator

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from onnx_ops.errors import Error
from onnx_ops.schema.node_calls import our_nodes
from onnx_ops.schema.onnx_schemas import lenient_inference, register_schemas

# Inference reads the values only of small tensors: shapes, axes and the like.
_LARGEST_USEFUL_CONSTANT = 1024
_ABSENT_OUTPUTS = "onnx_ops.absent_outputs"


def annotate(model: ir.Model) -> None:
    """Inlines local functions that use our nodes, then fills in types and shapes."""
    register_schemas()
    if any(our_nodes(function) for function in model.functions.values()):
        inline_functions(model)
    # A model that ONNX cannot infer at all is left as it is, for the checker or runtime to refuse.
    with lenient_inference(), contextlib.suppress(onnx.shape_inference.InferenceError):
        inferred = ir.from_proto(onnx.shape_inference.infer_shapes(outline(model), data_prop=True))
        for node, twin in zip(model.graph.all_nodes(), inferred.graph.all_nodes(), strict=True):
            for value, known in zip(node.outputs, twin.outputs, strict=False):
                value.type = known.type or value.type
                value.shape = value.shape if known.shape is None else known.shape


def inline_functions(model: ir.Model) -> None:
    # The inliner gives every output a name, which would make absent outputs present.
    for node in (node for function in model.functions.values() for node in our_nodes(function)):
        node.metadata_props[_ABSENT_OUTPUTS] = "".join("01"[not v.name] for v in node.outputs)
    # And it takes a result's name from the call, which would make an unused result absent.
    for number, node in enumerate(node for graph in _graphs(model) for node in graph.all_nodes()):
        if (function := model.functions.get(node.op_identifier())) is not None:
            node.resize_outputs(max(len(function.outputs), len(node.outputs)))
            for value in node.outputs:
                value.name = value.name or f"{node.op_type}_{number}_unused_{value.index()}"
    try:
        InlinePass()(model)
    except (ValueError, ir.passes.PassError, ir.passes.InvariantError) as error:
        raise Error(f"cannot inline the model's local functions: {error}") from error
    for graph in _graphs(model):
        for node in our_nodes(graph):
            flags = node.metadata_props.pop(_ABSENT_OUTPUTS, "")
            for value, absent in zip(node.outputs, flags, strict=False):
                value.name = "" if absent == "1" else value.name


def _graphs(model: ir.Model) -> list[ir.Graph | ir.Function]:
    return [model.graph, *model.functions.values()]


def outline(model: ir.Model) -> onnx.ModelProto:
    """The model with its weights as inputs: all that ONNX's checks need, and small at any size."""
    with _weights_as_inputs(model.graph, overridable=model.ir_version >= 4):
        return ir.serde.serialize_model(model)


@contextlib.contextmanager
def _weights_as_inputs(graph: ir.Graph, overridable: bool) -> Iterator[None]:
    inputs, initializers = list(graph.inputs), list(graph.initializers.values())
    for value in initializers:
        tensor = value.const_value
        # One that is also an input is only a default, from which nothing may be inferred.
        is_default = overridable and value.is_graph_input()
        if tensor is None or is_default or tensor.nbytes > _LARGEST_USEFUL_CONSTANT:
            del graph.initializers[str(value.name)]
            if not value.is_graph_input():
                graph.inputs.append(value)
        elif isinstance(tensor, ir.ExternalTensor):
            (value.const_value,) = ir.external_data.convert_tensors_from_external([tensor])
    try:
        yield
    finally:
        graph.inputs[:] = inputs
        graph.initializers.clear()
        for value in initializers:
            graph.initializers.add(value)
