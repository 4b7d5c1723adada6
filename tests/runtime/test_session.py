import gc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnx_ops
from tests.operators.comparison import assert_same_bits
from tests.runtime.graphs import norm, norm_feeds, parse, with_weight


@pytest.fixture(scope="module")
def session():
    return onnx_ops.InferenceSession(norm())


@pytest.mark.parametrize("name", ["bfloat16", "float8e4m3fn", "float8e5m2", "int4", "uint4"])
def test_small_types_go_in_and_come_out(name):
    dtype = ir.DataType[name.upper()]
    model = parse(f"""
    casts ({name}[3, 5] a, float[3, 5] b) => (float[3, 5] wide, {name}[3, 5] narrow) {{
        wide = Cast<to = 1>(a)
        narrow = Cast<to = {int(dtype)}>(b)
    }}""")
    values = np.arange(15, dtype=np.float32).reshape(3, 5) % 7 - (0 if name == "uint4" else 3)
    feeds = {"a": values.astype(dtype.numpy()), "b": values}
    wide, narrow = onnx_ops.InferenceSession(model).run(None, feeds)
    np.testing.assert_array_equal(wide, values)
    assert narrow.dtype == dtype.numpy()
    np.testing.assert_array_equal(narrow.astype(np.float32), values)


def unaligned(array):
    memory = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


@pytest.mark.parametrize("layout", [np.asfortranarray, strided, unaligned, read_only])
def test_any_layout_gives_the_same_result_and_is_left_alone(session, layout):
    feeds = {name: layout(array) for name, array in norm_feeds().items()}
    assert_same_bits(session.run(None, feeds), session.run(None, norm_feeds()))
    assert_same_bits(list(feeds.values()), list(norm_feeds().values()))


def test_outputs_come_in_the_order_asked(session):
    y, _, scale = session.run(None, norm_feeds())
    assert_same_bits(session.run(["scale", "y", "scale"], norm_feeds()), [scale, y, scale])


def test_results_outlive_later_runs_and_the_session():
    session = onnx_ops.InferenceSession(norm())
    results = session.run(None, norm_feeds())
    copies = [result.copy() for result in results]
    session.run(None, norm_feeds(seed=1))
    del session
    gc.collect()
    assert_same_bits(results, copies)


def test_an_input_that_is_also_an_output_comes_back_as_a_copy():
    array = np.ones(4, ml_dtypes.bfloat16)
    model = parse("same (bfloat16[4] x) => (bfloat16[4] x, float[4] y) { y = Cast<to = 1>(x) }")
    result, _ = onnx_ops.InferenceSession(model).run(None, {"x": array})
    assert not np.shares_memory(result, array)
    np.testing.assert_array_equal(result, array)


def test_threads_share_a_session(session):
    def run(seed):
        return session.run(None, norm_feeds(rows=1 + 300 * (seed % 5), seed=seed))

    with ThreadPoolExecutor(8) as pool:
        for seed, results in enumerate(pool.map(run, range(64))):
            assert_same_bits(results, run(seed))


@pytest.mark.parametrize("form", ["path", "text", "bytes", "ir"])
def test_every_form_of_a_model_loads(session, tmp_path, form):
    onnx.save(model := norm(), path := tmp_path / "模型 1.onnx")
    source = {
        "path": path,
        "text": str(path),
        "bytes": path.read_bytes(),
        "ir": ir.from_proto(model),
    }
    results = onnx_ops.InferenceSession(source[form]).run(None, norm_feeds())
    assert_same_bits(results, session.run(None, norm_feeds()))


def test_the_model_is_not_modified():
    model = norm()
    onnx_ops.InferenceSession(model)
    assert model == norm()


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(with_weight(), path, save_as_external_data=True, location="weights.bin")
    return path


def test_external_data_is_found_from_any_folder(external):
    feeds = {"x": np.ones((2, 2048), np.float16)}
    results = onnx_ops.InferenceSession(external).run(None, feeds)
    assert_same_bits(results, onnx_ops.InferenceSession(with_weight()).run(None, feeds))


def test_missing_and_truncated_external_data_are_named(external):
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(onnx_ops.Error, match=r"'smooth' is truncated: .* has 100 bytes"):
        onnx_ops.InferenceSession(external)
    weights.unlink()
    with pytest.raises(onnx_ops.Error, match=r"data is missing: .*weights\.bin"):
        onnx_ops.InferenceSession(external)


@pytest.mark.parametrize(
    ("change", "outputs", "message"),
    [
        (
            {"x1": np.ones((3, 64), np.float16)},
            None,
            "input x1: expected type bfloat16, found float16",
        ),
        ({"x3": np.ones(1)}, None, "inputs: expected only x1, x2, gamma, found 'x3'"),
        ({"x1": "text"}, None, "input x1: expected a numeric array, found str"),
        ({}, ["z"], "outputs: expected only y, x, scale, found 'z'"),
        (
            {"x2": norm_feeds(rows=4)["x2"]},
            None,
            "AddRmsNormDynamicQuant node 'layer': input x2: expected shape [rows..., H] with "
            "rows = [3] (from x1), H = 64 (from x1), found [4, 64]",
        ),
    ],
)
def test_a_bad_call_is_refused_and_the_session_lives_on(session, change, outputs, message):
    with pytest.raises(onnx_ops.ValidationError) as raised:
        session.run(outputs, norm_feeds() | change)
    assert str(raised.value).removeprefix("model: ") == message
    assert len(session.run(None, norm_feeds())) == 3


def test_a_missing_input_is_named(session):
    with pytest.raises(onnx_ops.Error, match="input gamma: expected a feed, found none"):
        session.run(None, {name: norm_feeds()[name] for name in ("x1", "x2")})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "npu"}, "cpu, ascend, cuda, found 'npu'"),
        ({"threads": 0}, "1 to 4096 threads"),
        ({"options": {"route": "split"}}, "takes no options"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(onnx_ops.Error, match=message):
        onnx_ops.InferenceSession(norm(), **arguments)


def test_placement_names_the_provider(session):
    assert session.placement() == [("layer", "AddRmsNormDynamicQuant", "CPUExecutionProvider")]
