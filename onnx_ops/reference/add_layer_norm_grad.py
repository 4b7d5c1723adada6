"""AddLayerNormGrad in standard ONNX."""

from onnxscript import OpBuilder

from onnx_ops.reference._rows import Rows, Tensor, reshape_like, round_like, to_float
from onnx_ops.schema.call import Call


def build(
    op: OpBuilder,
    call: Call,
    dy: Tensor,
    x1: Tensor,
    x2: Tensor,
    rstd: Tensor,
    mean: Tensor,
    gamma: Tensor,
    dsum: Tensor | None,
) -> dict[str, Tensor]:
    gamma = to_float(op, gamma)
    rows = Rows(op, dy, gamma)
    rstd = rows.per_row(rstd)
    xhat = op.Mul(op.Sub(op.Add(rows.matrix(x1), rows.matrix(x2)), rows.per_row(mean)), rstd)
    g = op.Mul(rows.data, rows.per_column(gamma))
    centred = op.Sub(g, op.ReduceMean(g, [1]))
    dx = op.Mul(op.Sub(centred, op.Mul(xhat, op.ReduceMean(op.Mul(g, xhat), [1]))), rstd)
    if dsum is not None:
        dx = op.Add(dx, rows.matrix(dsum))
    return {
        "dx": round_like(op, rows.restore(dx), dy),
        "dgamma": reshape_like(op, op.ReduceSum(op.Mul(rows.data, xhat), [0]), gamma),
        "dbeta": reshape_like(op, op.ReduceSum(rows.data, [0]), gamma),
    }
