"""RmsNormGradQuant in standard ONNX."""

from onnxscript import OpBuilder

from onnx_ops.reference._codes import encode
from onnx_ops.reference._rows import Rows, Tensor, reshape, reshape_like, to_float
from onnx_ops.schema.call import Call


def build(
    op: OpBuilder,
    call: Call,
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    gamma: Tensor,
    scales_x: Tensor,
    offset_x: Tensor | None,
) -> dict[str, Tensor]:
    gamma = to_float(op, gamma)
    rows = Rows(op, dy, gamma)
    dy, rstd = rows.data, rows.per_row(rstd)
    xhat = op.Mul(rows.matrix(x), rstd)
    g = op.Mul(dy, rows.per_column(gamma))
    grad = op.Mul(op.Sub(g, op.Mul(xhat, op.ReduceMean(op.Mul(g, xhat), [1]))), rstd)

    scale = reshape(op, to_float(op, scales_x), [1])
    scaled = op.Div(grad, scale) if call.attribute("div_mode") else op.Mul(grad, scale)
    if offset_x is not None:
        scaled = op.Add(scaled, reshape(op, to_float(op, offset_x), [1]))
    return {
        "dx": encode(op, rows.restore(scaled), call.attribute("dst_type")),
        "dgamma": reshape_like(op, op.ReduceSum(op.Mul(dy, xhat), [0]), gamma),
    }
