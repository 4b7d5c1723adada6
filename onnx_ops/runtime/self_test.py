"""Runs every operator two ways, and says whether the results agree."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import onnx
import onnx_ir as ir

from onnx_ops.errors import Error
from onnx_ops.passes.lowering import lower
from onnx_ops.runtime.comparison import difference
from onnx_ops.runtime.feeds import random_feeds
from onnx_ops.runtime.samples import one_node_model, sample_call, variants
from onnx_ops.runtime.session import InferenceSession
from onnx_ops.runtime.targets import Finding
from onnx_ops.schema.call import Call
from onnx_ops.schema.declaration_files import built_in

Open: TypeAlias = Callable[[onnx.ModelProto], InferenceSession]

# Several vectors and a tail on every instruction set.
_ROWS, _WIDTH = 9, 210


def sample_calls() -> Iterator[list[Call]]:
    """For each operator, a call for each input type and each type of codes."""
    for declaration in built_in().values():
        yield [
            sample_call(declaration, element, _ROWS, _WIDTH, attributes)
            for element, attributes in variants(declaration)
        ]


def compare(subject: str, calls: Sequence[Call], tested: Open, trusted: Open) -> Finding:
    for call in calls:
        model = one_node_model(call)
        feeds = random_feeds(ir.from_proto(model).graph)
        case = " ".join(map(str, [next(iter(call.inputs.values())).element, call.attributes or ""]))
        try:
            results = tested(model).run(None, feeds), trusted(model).run(None, feeds)
        except Error as error:
            return Finding(subject, False, f"{case.strip()}: {error}")
        for name, result, reference in zip(call.outputs, *results, strict=True):
            if not (gap := difference(result, reference)).within_rounding:
                return Finding(subject, False, f"{case.strip()}: {name} is off by {gap[0]:g}")
    return Finding(subject, True, f"{len(calls)} variants agree")


def compare_with_reference() -> Iterator[Finding]:
    for calls in sample_calls():
        name = calls[0].declaration.name
        yield compare(name, calls, InferenceSession, lambda model: InferenceSession(lower(model)))
