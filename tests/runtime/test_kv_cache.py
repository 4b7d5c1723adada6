import copy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import onnx_ops
from onnx_ops import KVCache
from tests.operators.comparison import assert_same_bits
from tests.runtime.graphs import cache_step

BATCH, SLOTS, WIDTH = 3, 5, 8
READ_BACK = {
    "outputs": ", float[B, S, 8] codes",
    "nodes": "codes = Cast<to = 1>(k2)",
}


def rows(step):
    return np.random.default_rng(step).standard_normal((BATCH, 1, WIDTH)).astype(np.float16)


def feeds(step, at=None):
    return {"x": rows(step), "at": np.array(at or [step] * BATCH, np.int32)}


def parts(cache):
    return [cache.packed.copy(), cache.scales.copy(), cache.offsets.copy()]


@pytest.fixture
def cache():
    cache = KVCache(BATCH, SLOTS, WIDTH)
    for step in range(SLOTS):
        cache.update(rows(step), [step] * BATCH)
    return cache


def test_rows_read_back_within_half_a_step(cache):
    written = np.concatenate([rows(step) for step in range(SLOTS)], axis=1).astype(np.float64)
    step = np.ptp(written, axis=-1, keepdims=True) / 15
    assert (np.abs(cache.dequantize() - written) <= step * 0.5001).all()
    np.testing.assert_array_equal(cache.dequantize(2), cache.dequantize()[:, :2])
    assert cache.dequantize(dtype=ml_dtypes.bfloat16).dtype == ml_dtypes.bfloat16


def test_unwritten_slots_are_zero():
    assert not KVCache(BATCH, SLOTS, WIDTH).dequantize().any()


@pytest.mark.parametrize("indices", [[-1, SLOTS, 2**32], np.array([2**32 + 1] * 3, np.uint64)])
def test_an_index_with_no_slot_writes_nothing(cache, indices):
    before = parts(cache)
    cache.update(rows(9)[:, 0], indices)
    assert_same_bits(parts(cache), before)


@pytest.mark.parametrize(
    ("x", "indices", "message"),
    [
        (rows(0).astype(np.float32), [0] * 3, "input x: expected type float16 or bfloat16"),
        (rows(0)[..., :6], [0] * 3, r"input var: .*H = 6 \(from x\), found \[3, 5, 8\]"),
        (rows(0), [0, 1], r"input indices: .*B = 3 \(from x\), found \[2\]"),
        (rows(0), [0.5] * 3, "input indices: expected integers, found float64"),
    ],
)
def test_a_bad_update_changes_nothing(cache, x, indices, message):
    before = parts(cache)
    with pytest.raises(onnx_ops.ValidationError, match=message):
        cache.update(x, indices)
    assert_same_bits(parts(cache), before)


@pytest.mark.parametrize("shape", [(1, 1, 7), (1, 1, 0), (-1, 1, 8)])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(onnx_ops.ValidationError, match="even width"):
        KVCache(*shape)


@pytest.mark.parametrize("fed_back", [False, True])
@pytest.mark.parametrize("bound", [False, True])
def test_a_session_updates_it_in_place(cache, fed_back, bound):
    session = onnx_ops.InferenceSession(cache_step(**READ_BACK, fed_back=fed_back))
    held = KVCache(BATCH, SLOTS, WIDTH)
    runner, extra = (session.bind({"k": held}), {}) if bound else (session, {"k": held})
    seen = []
    for step in range(SLOTS):
        *same, codes = runner.run(None, feeds(step) | extra)
        assert all(output is held for output in same)
        seen.append(codes)
    assert_same_bits(parts(held), parts(cache))
    values = (seen[-1] + cache.offsets[..., None]) * cache.scales[..., None]
    np.testing.assert_array_equal(values, cache.dequantize())
    assert not seen[0][:, 1:].any()  # an earlier step's result is not overwritten


def test_plain_arrays_are_not_updated():
    arrays = {
        "k": np.zeros((BATCH, SLOTS, 1, WIDTH), ml_dtypes.int4),
        "s": np.zeros((BATCH, SLOTS), np.float32),
        "o": np.zeros((BATCH, SLOTS), np.float32),
    }
    _, scales, _ = onnx_ops.InferenceSession(cache_step()).run(None, feeds(0) | arrays)
    assert scales.any()
    assert not any(array.any() for array in arrays.values())


def test_a_step_that_fails_later_in_the_graph_is_undone(cache):
    model = cache_step(", int64 pick", ", float[B, S] picked", "picked = Gather(s2, pick)")
    bound = onnx_ops.InferenceSession(model).bind({"k": cache})
    before = parts(cache)
    with pytest.raises(onnx_ops.Error, match="out of data bounds"):
        bound.run(None, feeds(7, [0, -1, 4]) | {"pick": np.array(5)})
    assert_same_bits(parts(cache), before)
    bound.run(None, feeds(7, [0, -1, 4]) | {"pick": np.array(0)})
    assert (cache.scales != before[1]).sum() == 2


def test_a_binding_does_not_reuse_the_last_feeds(cache):
    bound = onnx_ops.InferenceSession(cache_step()).bind({"k": cache})
    bound.run(None, feeds(0))
    with pytest.raises(onnx_ops.Error, match="input at: expected a feed"):
        bound.run(None, {"x": rows(1)})


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (cache_step(), "x", "input x: expected a KVCache only at the var"),
        (
            cache_step("", ", float[B, S] old", "old = Neg(s)"),
            "k",
            "'write': input var_scale: expected a graph input that nothing else reads",
        ),
    ],
)
def test_a_port_that_cannot_hold_a_cache_is_refused(cache, model, name, message):
    with pytest.raises(onnx_ops.ValidationError, match=message):
        onnx_ops.InferenceSession(model).bind({name: cache})


def test_a_copy_has_its_own_memory(cache):
    before, twin = parts(cache), copy.deepcopy(cache)
    assert_same_bits(parts(twin), before)
    twin.update(rows(9), [0] * BATCH)
    assert_same_bits(parts(cache), before)
    assert (twin.scales != cache.scales).any()


def test_save_and_load(cache, tmp_path):
    cache.save(tmp_path / "cache")
    assert_same_bits(parts(KVCache.load(tmp_path / "cache")), parts(cache))


def test_a_file_of_format_version_1_still_opens():
    loaded = KVCache.load(Path(__file__).with_name("cache_version_1.npz"))
    np.testing.assert_array_equal(loaded.dequantize(), [[[0, 0, 0, 0], [0, 1, 7, 15]]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kv_cache_version": 2}, "expected format version 1, found 2"),
        ({"scales": np.zeros(1, np.float32)}, r"scales is float32\[1\]"),
    ],
)
def test_another_file_is_refused(cache, tmp_path, change, message):
    cache.save(path := tmp_path / "cache.npz")
    np.savez(path, **dict(np.load(path)) | change)
    with pytest.raises(onnx_ops.Error, match=message):
        KVCache.load(path)
