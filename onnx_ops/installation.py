"""Where the build put the files that are not Python."""

import functools
import importlib.metadata
from pathlib import Path

DISTRIBUTION = "cann-onnx-ops"


@functools.cache
def installed_path(name: str) -> Path:
    # In an editable install these files are not beside `__file__`.
    return Path(str(importlib.metadata.distribution(DISTRIBUTION).locate_file(f"onnx_ops/{name}")))


def library_path() -> str:
    """The native library, for `SessionOptions.register_custom_ops_library` in any language."""
    return str(installed_path("lib/libonnx_ops.so"))
