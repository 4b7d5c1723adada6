"""AddRmsNormDynamicQuant in standard ONNX."""

from onnxscript import OpBuilder

from onnx_ops.reference._codes import quantise_rows
from onnx_ops.reference._rows import Rows, Tensor, round_like
from onnx_ops.schema.call import Call
from onnx_ops.schema.rules.add_rms_norm_dynamic_quant import active_branches


def build(
    op: OpBuilder,
    call: Call,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    smooth_scale1: Tensor | None,
    smooth_scale2: Tensor | None,
    beta: Tensor | None,
) -> dict[str, Tensor]:
    rows = Rows(op, x1)
    s = op.Add(rows.data, rows.matrix(x2))
    rms = op.Sqrt(op.Add(op.ReduceMean(op.Mul(s, s), [1]), call.attribute("epsilon")))
    n = op.Mul(op.Div(s, rms), rows.per_column(gamma))
    if beta is not None:
        n = op.Add(n, rows.per_column(beta))

    outputs = {"x": round_like(op, rows.restore(s), x1)}
    for branch in active_branches(call):
        smooth = smooth_scale1 if branch == 1 else smooth_scale2
        z = n if smooth is None else op.Mul(n, rows.per_column(smooth))
        y, scale = quantise_rows(op, rows, z, call.attribute("dst_type"))
        outputs |= {f"y{branch}": y, f"scale{branch}": scale}
    return outputs
