"""Turns what the native library and onnxruntime report into the package's exceptions."""

import re

from onnxruntime.capi import onnxruntime_pybind11_state

from onnx_ops.errors import Error, Problem, ValidationError

# onnxruntime's exceptions share no base class of their own.
RUNTIME_FAILURES: tuple[type[Exception], ...] = (
    RuntimeError,
    ValueError,
    *(
        item
        for item in vars(onnxruntime_pybind11_state).values()
        if isinstance(item, type) and issubclass(item, Exception)
    ),
)

_PROBLEM = re.compile(
    r"(?:^|.*(?:Message:|error:|failed:| :) )"
    r"(?P<node>\w+(?: node (?:that writes )?'.*')?): "
    r"(?P<port>(?:input|output|attribute)s?(?: \w+)?): "
    r"expected (?P<expected>.*), found (?P<found>.*)",
    re.DOTALL,
)


def as_error(message: str) -> Error:
    """A `ValidationError` if the library refused a node, and a plain `Error` otherwise."""
    if problem := _PROBLEM.fullmatch(message.strip()):
        return ValidationError([Problem(**problem.groupdict())])
    return Error(" ".join(message.split()))
