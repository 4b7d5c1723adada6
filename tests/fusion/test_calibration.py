"""Calibration smooths outlying channels, and reports the true error."""

import numpy as np
import pytest

import onnx_ops
from tests.fusion.graphs import (
    BLOCK,
    DTYPES,
    TOLERANCE,
    assert_same_meaning,
    build,
    constants,
    error,
    random_feeds,
    run,
)


def with_outlier(site, kind):
    """One channel is 200 times the rest and its weights as much smaller, as in trained models."""
    loud = np.where(np.arange(64) == 5, 200, 1)
    dtype, plain = DTYPES[kind], constants(np.float32)
    body = BLOCK if site == "norm" else "s = Add(a, b) n = Mul(s, gamma) y = MatMul(n, w)"
    gamma, weight = plain["gamma"] * loud, plain["w"] / loud[:, None]
    return build(body, kind=kind, gamma=gamma.astype(dtype), w=weight.astype(dtype))


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("site", ["norm", "plain"])
def test_smoothing_removes_the_harm_of_an_outlier(site, kind):
    model = with_outlier(site, kind)
    feeds = random_feeds(model)
    rough = onnx_ops.fuse(model)
    assert error(run(rough.model, feeds)[0], run(model, feeds)[0]) > 5 * TOLERANCE
    assert not rough.report.fused[0].smoothed
    assert not rough.report.output_errors

    smooth = onnx_ops.fuse(model, random_feeds(model, seed=2, S=32))
    assert smooth.report.fused[0].smoothed
    assert_same_meaning(model, smooth.model, feeds)


def test_reported_error_is_that_of_all_the_samples(tmp_path):
    model = build(BLOCK)
    first, second = random_feeds(model, seed=1), random_feeds(model, seed=2, S=9)
    np.savez(tmp_path / "second.npz", **second)
    result = onnx_ops.fuse(model, [first, tmp_path / "second.npz"])
    actual, expected = (
        np.concatenate([run(m, feeds)[0] for feeds in (first, second)], axis=1)
        for m in (result.model, model)
    )
    assert result.report.output_errors == {"y": pytest.approx(error(actual, expected), rel=1e-3)}


def test_channel_that_calibration_never_saw_still_works():
    model = build("y = MatMul(a, w)", inputs="T[B,S,64] a")
    sample = random_feeds(model, seed=2, S=32)
    sample["a"][..., :8] = 0
    assert_same_meaning(model, onnx_ops.fuse(model, sample).model)


def test_calibration_leaves_no_trace_but_the_smoothing():
    model = build(BLOCK)
    plain, smooth = (onnx_ops.fuse(model, c).model.graph for c in (None, random_feeds(model)))
    assert [node.op_type for node in smooth.node] == [node.op_type for node in plain.node]
    assert len(smooth.initializer) == len(plain.initializer) + 1


def test_large_weights_go_through_a_file_with_the_same_result(monkeypatch):
    model = build(BLOCK)
    expected = onnx_ops.fuse(model, random_feeds(model))
    monkeypatch.setattr("onnx_ops.fusion.calibration._MOST_BYTES_TO_COPY", 0)
    result = onnx_ops.fuse(model, random_feeds(model))
    assert (result.model, result.report) == (expected.model, expected.report)


ONES = np.ones((1, 4, 64), np.float32)


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        ([], "no samples"),
        ("absent.npz", "absent.npz"),
        ({"a": ONES}, r"\bb\b"),
        ({"a": ONES, "b": ONES[..., :3]}, r"\bb\b"),
        ({"a": ONES, "b": ONES * np.nan}, "NaN or infinity"),
        ({"a": ONES[:, :0], "b": ONES[:, :0]}, "nothing but zeros"),
    ],
)
def test_bad_calibration_is_named(calibration, message):
    with pytest.raises(onnx_ops.Error, match=message):
        onnx_ops.fuse(build(BLOCK), calibration)
