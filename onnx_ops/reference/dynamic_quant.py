"""DynamicQuant in standard ONNX."""

import onnx_ir as ir
from onnxscript import OpBuilder

from onnx_ops.reference._codes import quantise_rows
from onnx_ops.reference._rows import Rows, Tensor, reshape, to_float
from onnx_ops.schema.call import Call

_INT64 = ir.DataType.INT64


def build(
    op: OpBuilder,
    call: Call,
    x: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
) -> dict[str, Tensor]:
    rows = Rows(op, x)
    z = rows.data
    if group_index is not None:
        ends = _checked(op, op.Cast(group_index, to=_INT64), rows.count)
        finished = op.Cast(op.LessOrEqual(ends, rows.numbers()), to=_INT64)
        expert = op.ReduceSum(finished, [1], keepdims=0)
        by_expert = reshape(op, to_float(op, smooth_scales), op.Shape(ends), rows.width)
        z = op.Mul(z, op.Gather(by_expert, expert))
    elif smooth_scales is not None:
        z = op.Mul(z, rows.per_column(smooth_scales))
    y, scale = quantise_rows(op, rows, z, call.attribute("dst_type"))
    return {"y": y, "scale": scale}


def _checked(op: OpBuilder, ends: Tensor, row_count: Tensor) -> Tensor:
    """The ends, if they rise from 0 to the row count.

    ONNX has no assertion, so bad ends index past a table, in a node whose name is the message.
    """
    earlier = op.Concat([0], ends, row_count, axis=0)
    later = op.Concat(ends, row_count, op.Gather(ends, [-1]), axis=0)
    faults = op.ReduceSum(op.Cast(op.Greater(earlier, later), to=_INT64))
    zero = op.Gather([0], faults, _name="group_index must rise from 0 and end at the row count")
    return op.Add(ends, zero)
