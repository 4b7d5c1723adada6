"""What each Ascend chip's own kernels take, from the `[chips]` table of a declaration.

The table has an entry for each chip that has the operator, with that chip's limits:

- a type variable, or an attribute that selects a type: the element types that are left;
- `positive`: attributes that must be above 0;
- `ignores`: optional inputs that the chip accepts and does not apply;
- `multiples`: what a named size must be a multiple of;
- `disputed`: CANN's sources disagree on whether the chip has the operator.

Beside them, `first_form_only` lists inputs whose other shape forms no chip takes.
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from onnx_ops.errors import Error
from onnx_ops.schema import element_types
from onnx_ops.schema.call import Call, Mismatch, TensorType, format_list
from onnx_ops.schema.declaration import Declaration
from onnx_ops.schema.shape_matcher import ShapeMatcher

# Each family, and its names once "ascend", case and separators are gone.
CHIPS = {
    "ascend950": r"950(pr|dt)?\w*|91095\w*|a5",
    "ascend910_93": r"91093\w*|910c|a3",
    "ascend910b": r"910b(\d\w*)?|a2",
    "ascend910": r"910(a|pro[ab]|premiuma)?",
    "ascend310p": r"310p\d?",
    "kirinx90": r"kirinx90",
    "kirin9030": r"kirin9030",
}


def find_chip(soc: str) -> str | None:
    """The family of a chip, however `npu-smi`, ATC or CANN spell it."""
    plain = re.sub(r"[\s_-]", "", soc.lower()).removeprefix("ascend")
    return next((chip for chip, names in CHIPS.items() if re.fullmatch(names, plain)), None)


def require_chip(soc: str) -> str:
    if chip := find_chip(soc):
        return chip
    raise Error(f"expected a chip such as Ascend910B3, of {', '.join(CHIPS)}; found {soc!r}")


def doubt(declaration: Declaration, chip: str) -> str | None:
    """Why passing the check does not prove that the chip has the operator."""
    if not declaration.chips:
        return f"the declaration of {declaration.name} names no chips, so it was not checked"
    if declaration.chips.get(chip, {}).get("disputed"):
        return f"CANN's sources disagree on whether {chip} has {declaration.name}"
    return None


def mismatches(call: Call, chip: str, *, any_form: bool = False) -> Iterator[Mismatch]:
    """What the chip does not take of a valid call. `any_form` is for callers that reshape."""
    table = call.declaration.chips
    if chip in table:
        first_form_only = () if any_form else table.get("first_form_only", ())
        limits = table[chip]
        for port, expected, found in (
            *_types(call, limits),
            *_values(call, limits),
            *_shapes(call, limits, first_form_only),
        ):
            yield Mismatch(port, f"{expected} on {chip}", found)
    elif table:
        having = " or ".join(name for name in CHIPS if name in table)
        yield Mismatch("operator", f"a chip that has it ({having})", chip)


def describe(declaration: Declaration, chip: str) -> str:
    """The chip's support in a few words of Markdown, for the operator's page."""
    if chip not in declaration.chips:
        return "no"
    limits = declaration.chips[chip]
    typed = [*declaration.type_variables, *(a.name for a in declaration.attributes if a.selects)]
    notes = [
        *(f"`{name}` is {' or '.join(limits[name])}" for name in typed if name in limits),
        *(f"`{name}` above 0" for name in limits.get("positive", ())),
        *(f"ignores `{name}`" for name in limits.get("ignores", ())),
        *(f"`{name}` a multiple of {n}" for name, n in limits.get("multiples", {}).items()),
        *(["CANN's sources disagree"] if limits.get("disputed") else []),
    ]
    return "; ".join(notes) or "yes"


def _types(call: Call, limits: Mapping[str, Any]) -> Iterator[Mismatch]:
    for variable in filter(limits.__contains__, call.declaration.type_variables):
        for port in call.declaration.inputs:
            found = call.inputs.get(port.name, TensorType()).element
            if found and port.types == (variable,) and found not in limits[variable]:
                yield Mismatch(f"input {port.name}", f"type {' or '.join(limits[variable])}", found)
                break
    for attribute in call.declaration.attributes:
        if attribute.name in limits:
            found = element_types.BY_CANN_NUMBER[call.attribute(attribute.name)].name
            if found not in (allowed := limits[attribute.name]):
                yield Mismatch(f"attribute {attribute.name}", " or ".join(allowed), found)


def _values(call: Call, limits: Mapping[str, Any]) -> Iterator[Mismatch]:
    for name in limits.get("positive", ()):
        if not call.attribute(name) > 0:
            yield Mismatch(f"attribute {name}", "more than 0", f"{call.attribute(name):g}")
    for name in limits.get("ignores", ()):
        if name in call.inputs:
            yield Mismatch(f"input {name}", "none", "a tensor, which the chip would ignore")


def _shapes(
    call: Call, limits: Mapping[str, Any], first_form_only: tuple[str, ...]
) -> Iterator[Mismatch]:
    matcher = ShapeMatcher()
    for port in call.declaration.matching_order:
        shape = call.inputs.get(port.name, TensorType()).shape
        if port.name in first_form_only:
            port = dataclasses.replace(port, shapes=port.shapes[:1])
        if shape is not None and (mismatch := matcher.match(port, shape)):
            yield mismatch
    for name, factor in limits.get("multiples", {}).items():
        (size,), source = matcher.bindings.get(name, ((None,), ""))
        if isinstance(size, int) and size % factor:
            found = format_list(call.inputs[source].shape or ())
            yield Mismatch(f"input {source}", f"{name} to be a multiple of {factor}", found)
