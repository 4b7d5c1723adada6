"""Rules that a signature cannot state.

An operator that has any keeps them in the module of its name, as `check(call)`, which yields
mismatches, and `inactive_outputs(call)`. Their twins are in `ort_ext/core/rules/`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterable
from types import ModuleType

from onnx_ops.schema.call import Call, Mismatch


def check(call: Call) -> Iterable[Mismatch]:
    rule = getattr(_modules().get(call.declaration.snake_name), "check", None)
    return rule(call) if rule else ()


def inactive_outputs(call: Call) -> frozenset[str]:
    rule = getattr(_modules().get(call.declaration.snake_name), "inactive_outputs", None)
    return frozenset(rule(call) if rule else ())


@functools.cache
def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
