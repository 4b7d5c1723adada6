"""Export to ONNX. The exporter and onnxscript are slow to import, so they load on first use."""

import os
from collections.abc import Callable
from typing import Any

import torch

from onnx_ops.errors import Error

# The first in which every standard operator takes bfloat16. int4 needs 21.
_OPSET = 22
# Options of `torch.onnx.export`, and their names in `ONNXProgram.save`.
_SAVE_OPTIONS = {
    "export_params": "include_initializers",
    "external_data": "external_data",
    "keep_initializers_as_inputs": "keep_initializers_as_inputs",
}


def translation_table() -> dict[Callable[..., Any], Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`. Registers the domain's schemas.

    int4 needs `opset_version=21` or more, and stays uint8 at the graph's inputs and outputs.
    """
    from onnx_ops.torch._translation import translations

    return translations()


def export(
    module: torch.nn.Module | torch.export.ExportedProgram,
    args: tuple[Any, ...] = (),
    f: str | os.PathLike[str] | None = None,
    *,
    opset_version: int | None = None,
    custom_translation_table: dict[Callable[..., Any], Callable[..., Any]] | None = None,
    optimize: bool = True,
    verbose: bool | None = False,
    **options: Any,
) -> "torch.onnx.ONNXProgram":
    """`torch.onnx.export`, with one `ai.cann` node for each call of our operators.

    The opset is 22 unless given. Inputs and outputs that hold int4 are INT4 in the graph. Calling
    the result runs it in `onnx_ops.InferenceSession`. Further options are `torch.onnx.export`'s.
    """
    from onnx_ops.torch._program import finish

    if not options.pop("dynamo", True) or options.get("verify"):
        raise Error("expected dynamo=True and verify=False: call the result to compare it")
    saving = {name: options.pop(key) for key, name in _SAVE_OPTIONS.items() if key in options}
    try:
        exported = torch.onnx.export(
            module,
            args,
            opset_version=opset_version or _OPSET,
            custom_translation_table=translation_table() | (custom_translation_table or {}),
            optimize=False,
            verbose=verbose,
            **options,
        )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, Error):
            cause = cause.__cause__
        if cause:  # the exporter's own message would bury it under advice to report a bug
            raise cause from None
        raise
    assert exported is not None
    program = finish(exported, optimize)
    if f is not None:
        program.save(f, **saving)
    return program
