"""Finds every problem in a model."""

import warnings
from collections.abc import Iterator, Mapping

import onnx
import onnx_ir as ir

from onnx_ops.errors import Problem, ValidationError
from onnx_ops.files import ModelSource, load_model
from onnx_ops.schema import chips, element_types
from onnx_ops.schema.annotation import annotate, outline
from onnx_ops.schema.call import Call, Mismatch, TensorType, format_list
from onnx_ops.schema.declaration import DOMAIN, DOMAIN_VERSION, Declaration
from onnx_ops.schema.declaration_files import Folder, known_declarations
from onnx_ops.schema.inference import infer
from onnx_ops.schema.node_calls import by_port, node_label, our_nodes, read_node, tensor_type
from onnx_ops.schema.onnx_schemas import lenient_inference, register_schemas


def check(
    model: ModelSource, soc: str | None = None, *, declarations: Folder | None = None
) -> None:
    """Raises `ValidationError`, listing every problem in the model.

    With `soc`, a chip such as "Ascend910B3", what CANN's kernels for that chip do not take is a
    problem too; where that is not known, there is a warning.
    `declarations` is a folder of further operators, as `onnx-ops regop import` writes them.
    """
    chip = None if soc is None else chips.require_chip(soc)
    register_schemas(declarations)
    known = known_declarations(declarations)
    graph = load_model(model)
    annotate(graph)
    problems = list(node_problems(graph, known))
    broken = bool(problems)
    if chip:
        problems += _chip_problems(graph, known, chip)
        used = sorted({node.op_type for node in our_nodes(graph.graph)} & known.keys())
        for doubt in filter(None, (chips.doubt(known[name], chip) for name in used)):
            warnings.warn(doubt, stacklevel=2)
    problems += _standard_problems(graph, skip_ours=broken)
    if problems:
        raise ValidationError(problems)


def load_valid_model(source: ModelSource) -> ir.Model:
    """An annotated private copy of the model, in which all nodes of ours are right and can run."""
    model = load_model(source)
    annotate(model)
    if problems := list(node_problems(model, known_declarations())):
        raise ValidationError(problems)
    return model


def call_of(node: ir.Node) -> Call:
    """One of our nodes in a model from `load_valid_model`."""
    return read_node(node, known_declarations()[node.op_type])[0]


def node_problems(model: ir.Model, declarations: Mapping[str, Declaration]) -> Iterator[Problem]:
    """The problems of our nodes in an annotated model."""
    graphs: list[ir.Graph | ir.Function] = [model.graph, *model.functions.values()]
    for graph in graphs:
        nodes = our_nodes(graph)
        version = graph.opset_imports.get(DOMAIN, "none")
        if nodes and version != DOMAIN_VERSION:
            expected = f"{DOMAIN} version {DOMAIN_VERSION}"
            yield Problem(node_label(nodes[0]), "opset import", expected, str(version))
        for node in nodes:
            yield from (found.at(node_label(node)) for found in _mismatches(node, declarations))


def _mismatches(node: ir.Node, declarations: Mapping[str, Declaration]) -> Iterator[Mismatch]:
    if node.op_type not in declarations:
        expected = f"one of {', '.join(declarations)} (no other has a kernel)"
        yield Mismatch("operator", expected, repr(node.op_type))
        return
    call, mismatches = read_node(node, declarations[node.op_type])
    inference = infer(call)
    yield from mismatches + inference.mismatches
    if not inference.mismatches:
        for name, value in by_port(call.declaration.outputs, node.outputs).items():
            declared = tensor_type(value.type, value.shape)
            yield from _compare(f"output {name}", inference.outputs[name], declared)


def _chip_problems(
    model: ir.Model, declarations: Mapping[str, Declaration], chip: str
) -> Iterator[Problem]:
    for node in our_nodes(model.graph):
        if not any(_mismatches(node, declarations)):
            call, _ = read_node(node, declarations[node.op_type])
            yield from (found.at(node_label(node)) for found in chips.mismatches(call, chip))


def _compare(port: str, inferred: TensorType, declared: TensorType) -> Iterator[Mismatch]:
    if inferred.element and declared.element:
        stored = element_types.stored_as(inferred.element)
        if stored != declared.element:
            yield Mismatch(port, f"type {stored}", declared.element)
    if inferred.shape is not None and declared.shape is not None:
        pairs = zip(inferred.shape, declared.shape, strict=False)
        differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differ or len(inferred.shape) != len(declared.shape):
            expected = f"shape {format_list(inferred.shape)}"
            yield Mismatch(port, expected, format_list(declared.shape))


def _standard_problems(model: ir.Model, skip_ours: bool) -> Iterator[Problem]:
    """What ONNX's own checker and inference find. `skip_ours` drops what repeats our findings."""
    messages = []
    try:
        onnx.checker.check_model(outline(model))
    except onnx.checker.ValidationError as error:
        messages.append(" ".join(str(error).split()))
    # A wrong type on one of our outputs would end ONNX's inference, and hide what else it finds.
    for value in (value for node in our_nodes(model.graph) for value in node.outputs):
        value.type = value.shape = None
    try:
        with lenient_inference():
            # So would a wrong type on one of our inputs, if types were checked.
            onnx.shape_inference.infer_shapes(
                outline(model), check_type=not skip_ours, strict_mode=True
            )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        messages += str(error).strip().splitlines()
    ours = {node.op_type for node in our_nodes(model.graph)} if skip_ours else set()
    for message in messages:
        if not any(f"op_type:{name}" in message or f"OpType: {name}" in message for name in ours):
            yield Problem("model", "graph", "valid ONNX", message)
