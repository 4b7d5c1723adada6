"""Which linear layers are quantised, and how they are named."""

import numpy as np
import onnx
import onnx.parser
import pytest

import onnx_ops
from tests.fusion.graphs import (
    BLOCK,
    DTYPES,
    NORM,
    PLAIN,
    assert_same_meaning,
    build,
    op_types,
    operators,
    random_feeds,
)

MATRIX = "T[S,64] a"
LAYERS = {
    "MatMul": ("y = MatMul(a, w)", "T[B,S,64] a"),
    "rank 4": ("y = MatMul(a, w)", "T[B,3,S,64] a"),
    "bias": ("p = MatMul(a, w) y = Add(p, bias)", "T[B,S,64] a"),
    "transposed weight": ("t = Transpose(wt) y = MatMul(a, t)", MATRIX),
    "Gemm": ("y = Gemm(a, w)", MATRIX),
    "Gemm with bias": ("y = Gemm<transB=1>(a, wt, bias)", MATRIX),
    "Gemm with factors": ("y = Gemm<alpha=-2.0, beta=0.5>(a, w, bias)", MATRIX),
    "Gemm with an addend": ("y = Gemm(a, w, c)", "T[S,64] a, T[S,48] c"),
}


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_layer_is_quantised(layer, kind):
    body, inputs = LAYERS[layer]
    model = build(body, inputs=inputs, kind=kind)
    result = onnx_ops.fuse(model)
    assert operators(result.model) == [PLAIN]
    assert not op_types(result.model) & {"MatMul", "Gemm", "Transpose"}
    assert result.report.weight_bytes_after < 0.6 * result.report.weight_bytes_before
    for rows in (1, 48):  # as many rows as outputs: a row scale on the wrong axis would not throw
        assert_same_meaning(model, result.model, random_feeds(model, B=1, S=rows))


def test_gemm_after_a_norm():
    body = BLOCK.replace("MatMul(n, w)", "Gemm<transB=1>(n, wt, bias)")
    model = build(body, inputs="T[S,64] a, T[S,64] b")
    fused = onnx_ops.fuse(model).model
    assert operators(fused) == [NORM]
    assert_same_meaning(model, fused)


def test_tied_embedding_stays_for_its_lookup():
    body = "i = Constant<value_ints=[3, 1]>() e = Gather(wt, i) t = Transpose(wt) y = MatMul(a, t)"
    model = build(body, inputs=MATRIX, outputs="y e")
    fused = onnx_ops.fuse(model).model
    assert model.graph.initializer[0] in fused.graph.initializer
    assert "MatMul" not in op_types(fused)
    assert_same_meaning(model, fused)


def test_weight_in_a_constant_node():
    model = build("y = MatMul(a, w)", inputs=MATRIX)
    weight = model.graph.initializer.pop()
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
    fused = onnx_ops.fuse(model).model
    assert "Constant" not in op_types(fused)
    assert_same_meaning(model, fused)


def test_layers_in_branches():
    block = BLOCK.replace("y =", "y1 =").replace("last", "axes")
    body = f"""
        y = If(flag) <
            then_branch = first () => (float[B,S,48] y1) {{
                axes = Constant<value_ints=[-1]>() {block}
            }},
            else_branch = second () => (float[B,S,48] y2) {{ y2 = MatMul(a, w2) }}
        >
    """
    model = build(body, inputs="T[B,S,64] a, T[B,S,64] b, bool flag")
    result = onnx_ops.fuse(model, random_feeds(model))
    assert [site.operator for site in result.report.fused] == [NORM, PLAIN]
    for flag in (True, False):
        assert_same_meaning(model, result.model, {**random_feeds(model), "flag": np.array(flag)})


def test_layer_in_a_local_function():
    model = build("y = local.Linear(a, w)", inputs=MATRIX)
    text = '<domain: "local", opset_import: ["": 18]> Linear (x, m) => (z) { z = MatMul(x, m) }'
    model.functions.append(onnx.parser.parse_function(text))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    fused = onnx_ops.fuse(model).model
    assert operators(fused) == [PLAIN]
    assert_same_meaning(model, fused)


def test_nodes_out_of_order():
    model = build(BLOCK)
    model.graph.node.reverse()
    assert_same_meaning(build(BLOCK), onnx_ops.fuse(model).model)


def test_zero_rows_and_rows_of_zeros():
    fused = onnx_ops.InferenceSession(onnx_ops.fuse(build(BLOCK)).model)
    for rows in (0, 3):
        zeros = np.zeros((1, rows, 64), np.float32)
        (y,) = fused.run(None, {"a": zeros, "b": zeros})
        np.testing.assert_array_equal(y, np.zeros((1, rows, 48)))


PRODUCT = "y = MatMul(a, w)"
REFUSED = {
    "also a graph input": (PRODUCT, {"inputs": "T[S,64] a, T[64,48] w"}),
    "transposes its input": ("y = Gemm<transA=1>(a, w)", {"inputs": "T[64,S] a"}),
    "not a matrix": (PRODUCT, {"inputs": MATRIX, "w": np.ones((2, 64, 48), "f")}),
    "width is 1": (PRODUCT, {"inputs": "T[S,1] a", "w": np.ones((1, 48), "f")}),
    "rank is 1": (PRODUCT, {"inputs": "T[64] a"}),
    "rank is unknown": (PRODUCT, {"inputs": "T[] a"}),
    "DOUBLE": (PRODUCT, {"inputs": "double[S,64] a", "w": np.ones((64, 48))}),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_forbidden_layer_stays(reason):
    body, options = REFUSED[reason]
    model = build(body, **options)
    result = onnx_ops.fuse(model)
    (skipped,) = result.report.skipped
    assert skipped.kind == "layer"
    assert reason in skipped.reason
    assert not result.report.fused
    assert op_types(result.model) == op_types(model)
    assert result.model.graph.initializer == model.graph.initializer
    assert result.model.opset_import == model.opset_import


def test_weight_that_is_not_finite_is_an_error():
    model = build("[head] y = MatMul(a, w)", inputs=MATRIX, w=np.full((64, 48), np.inf, "f"))
    with pytest.raises(onnx_ops.Error, match="'head' holds NaN or infinity"):
        onnx_ops.fuse(model)


NAMED = """
    ["layers.1.up_proj"] y = MatMul(a, w)
    ["layers.10.up_proj"] z = MatMul(a, w2)
    ["lm_head[0]"] h = Gemm<transB=1>(a, wt)
"""


@pytest.mark.parametrize(
    ("exclude", "names"),
    [
        ("layers.1", ["layers.1.up_proj"]),
        ("layers.*.up", ["layers.1.up_proj", "layers.10.up_proj"]),
        (["lm_head[0]", "w2"], ["layers.10.up_proj", "lm_head[0]"]),
    ],
)
def test_exclusion(exclude, names):
    model = build(NAMED, inputs=MATRIX, outputs="y z h")
    result = onnx_ops.fuse(model, exclude=exclude)
    assert [skipped.name for skipped in result.report.skipped] == names
    assert [n.name for n in result.model.graph.node if n.op_type in ("MatMul", "Gemm")] == names
    assert_same_meaning(model, result.model)


def test_exclusion_that_names_nothing_is_an_error():
    with pytest.raises(onnx_ops.Error, match=r"'down_proj'.*names look like 'lm_head"):
        onnx_ops.fuse(build(NAMED, inputs=MATRIX, outputs="y z h"), exclude="down_proj")


def test_excluded_layer_keeps_its_norm():
    model = build(f"{BLOCK} [kept] z = MatMul(n, w2)", outputs="y z")
    result = onnx_ops.fuse(model, exclude="kept")
    assert operators(result.model) == [PLAIN]
    assert_same_meaning(model, result.model)
