"""Reads the graph nodes of our domain as calls."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import onnx_ir as ir

from onnx_ops.schema import element_types
from onnx_ops.schema.call import Call, Mismatch, TensorType, format_list
from onnx_ops.schema.declaration import DOMAIN, Declaration, Port

_Item = TypeVar("_Item")

ONNX_ATTRIBUTE_TYPES = {
    "Bool": ir.AttributeType.INT,
    "Float": ir.AttributeType.FLOAT,
    "Int": ir.AttributeType.INT,
    "String": ir.AttributeType.STRING,
    "ListBool": ir.AttributeType.INTS,
    "ListFloat": ir.AttributeType.FLOATS,
    "ListInt": ir.AttributeType.INTS,
    "ListString": ir.AttributeType.STRINGS,
}


def our_nodes(graph: ir.Graph | ir.Function) -> list[ir.Node]:
    """The nodes of our domain, those in subgraphs included."""
    return [node for node in graph.all_nodes() if node.domain == DOMAIN]


def node_label(node: ir.Node) -> str:
    """How messages name a node."""
    if node.name:
        return f"{node.op_type} node {node.name!r}"
    written = next((value.name for value in node.outputs if value.name), "")
    return f"{node.op_type} node that writes {written!r}"


def by_port(ports: Sequence[Port], values: Iterable[ir.Value | None]) -> dict[str, ir.Value]:
    """The values that are present, by the name of their port."""
    return _present(ports, [value if value and value.name else None for value in values])


def read_node(node: ir.Node, declaration: Declaration) -> tuple[Call, list[Mismatch]]:
    return read_call(
        declaration,
        [tensor_type(value.type, value.shape) if value else None for value in node.inputs],
        node.attributes.values(),
        [bool(value.name) for value in node.outputs],
    )


def read_call(
    declaration: Declaration,
    inputs: Sequence[TensorType | None],
    attributes: Iterable[ir.Attr],
    wanted: Sequence[bool],
) -> tuple[Call, list[Mismatch]]:
    """The call, and whatever was given that has no place in it."""
    mismatches = [
        *_check_count("inputs", declaration.inputs, len(inputs)),
        *_check_count("outputs", declaration.outputs, len(wanted)),
    ]
    kinds = {attribute.name: attribute.kind for attribute in declaration.attributes}
    values: dict[str, Any] = {}
    for attribute in attributes:
        if mismatch := _check_attribute_type(attribute, kinds):
            mismatches.append(mismatch)
        elif not attribute.is_ref():
            values[attribute.name] = attribute.value
    outputs = _present(declaration.outputs, [flag or None for flag in wanted])
    return Call(declaration, _present(declaration.inputs, inputs), values, outputs), mismatches


def tensor_type(kind: ir.TypeProtocol | None, shape: ir.Shape | None) -> TensorType:
    dims = None if shape is None else tuple(d if isinstance(d, int) else d.value for d in shape)
    if dims:  # some exporters write an unknown size as -1
        dims = tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)
    if kind is None or kind.dtype == ir.DataType.UNDEFINED:
        return TensorType(None, dims)
    if not isinstance(kind, ir.TensorType):
        return TensorType(str(kind), None)
    element = element_types.BY_ONNX_NUMBER.get(kind.dtype)
    return TensorType(element.name if element else kind.dtype.name.lower(), dims)


def _present(ports: Sequence[Port], items: Sequence[_Item | None]) -> dict[str, _Item]:
    return {port.name: item for port, item in zip(ports, items, strict=False) if item is not None}


def _check_count(role: str, ports: Sequence[Port], count: int) -> Iterator[Mismatch]:
    if count > len(ports):
        names = format_list(port.name for port in ports)
        yield Mismatch(role, f"at most {len(ports)}, {names}", str(count))


def _check_attribute_type(attribute: ir.Attr, kinds: Mapping[str, str]) -> Mismatch | None:
    if attribute.name not in kinds:
        expected = f"only {', '.join(kinds)}" if kinds else "none"
        return Mismatch("attributes", expected, repr(attribute.name))
    expected_type = ONNX_ATTRIBUTE_TYPES[kinds[attribute.name]]
    if attribute.type != expected_type:
        port = f"attribute {attribute.name}"
        return Mismatch(port, f"type {expected_type.name}", attribute.type.name)
    return None
