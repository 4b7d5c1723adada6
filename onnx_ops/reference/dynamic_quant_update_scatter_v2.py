"""DynamicQuantUpdateScatterV2 in standard ONNX."""

import onnx_ir as ir
from onnxscript import OpBuilder

from onnx_ops.reference._codes import to_integers
from onnx_ops.reference._rows import Rows, Tensor, keep_nan, reshape
from onnx_ops.schema.call import Call

_SMALLEST_SCALE = 1e-12


def build(
    op: OpBuilder,
    call: Call,
    x: Tensor,
    indices: Tensor,
    var: Tensor,
    var_scale: Tensor,
    var_offset: Tensor,
) -> dict[str, Tensor]:
    rows = Rows(op, x)
    row = rows.data
    highest = keep_nan(op, op.ReduceMax(row, [1]), op.Abs(row))
    scale = op.Max(op.Div(op.Sub(highest, op.ReduceMin(row, [1])), 15.0), _SMALLEST_SCALE)
    offset = op.Sub(op.Div(highest, scale), 7.0)
    codes = to_integers(op, op.Sub(op.Mul(row, op.Reciprocal(scale)), offset), "int4")

    # The cache is widened to int8, as onnxruntime has nothing but Cast for int4.
    var = op.Cast(var, to=ir.DataType.INT8)
    slots = op.Gather(op.Shape(var), [1])
    slot = reshape(op, op.Cast(indices, to=ir.DataType.INT64), rows.count, [1])
    in_range = op.Squeeze(op.And(op.GreaterOrEqual(slot, 0), op.Less(slot, slots)), [1])
    places = op.Compress(op.Concat(rows.numbers(), slot, axis=1), in_range, axis=0)

    def write(cache: Tensor, entries: Tensor, width: Tensor) -> Tensor:
        cache = reshape(op, cache, rows.count, slots, width)
        return op.ScatterND(cache, places, op.Compress(entries, in_range, axis=0))

    var = write(var, op.Cast(codes, to=ir.DataType.INT8), rows.width)
    return {
        "var": op.Cast(var, to=ir.DataType.INT4),
        "var_scale": reshape(op, write(var_scale, scale, [1]), [1], rows.count, slots),
        "var_offset": reshape(op, write(var_offset, offset, [1]), [1], rows.count, slots),
    }
