import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import onnx_ops
from tests.runtime.graphs import norm, norm_feeds, parse, with_weight


def assert_saved(expected):
    with np.load("out.npz") as saved:
        assert list(saved) == ["y", "x", "scale"]
        assert [saved[name].tobytes() for name in saved] == [a.tobytes() for a in expected]


@pytest.fixture
def expected():
    return onnx_ops.InferenceSession(norm()).run(None, norm_feeds())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64, ">f4"])
def test_inputs_from_npz_as_people_save_them(command, expected, save, dtype):
    save("in.npz", **{name: np.asfortranarray(a.astype(dtype)) for name, a in norm_feeds().items()})
    assert command("run", "model.onnx", "-i", "in.npz", "-o", "out.npz")[0] == 0
    assert_saved(expected)


@pytest.mark.parametrize(("named", "given"), [(True, "case"), (False, "case/test_data_set_0")])
def test_inputs_from_a_test_data_folder(command, expected, named, given):
    (folder := Path("case/test_data_set_0")).mkdir(parents=True)
    for number, (name, array) in enumerate(norm_feeds().items()):
        tensor = onnx.numpy_helper.from_array(array, name if named else None)
        onnx.save_tensor(tensor, folder / f"input_{number}.pb")
    assert command("run", "model.onnx", "-i", given, "-o", "out.npz")[0] == 0
    assert_saved(expected)


def test_random_inputs_follow_the_seed(command):
    def scales(seed):
        command("run", "model.onnx", "--seed", seed, "--dim", "N=4", "-o", "out.npz")
        return np.load("out.npz")["scale"].tolist()

    assert len(scales("1")) == 4
    assert scales("1") == scales("1") != scales("2")


@pytest.mark.parametrize(("number", "name"), [(29, "int4"), (35, "float8e5m2")])
def test_small_types_are_saved_a_byte_each(command, number, name):
    onnx.save(norm(number, name), "model.onnx")
    command("run", "model.onnx", "-o", "out.npz")
    assert (np.load("out.npz")["y"].dtype, np.load("out.npz")["y"].shape) == ("V1", (1, 64))


def test_compare_reports_the_error(command):
    onnx.save(with_weight(), "model.onnx", save_as_external_data=True, location="weights")
    status, out, _ = command("run", "model.onnx", "--compare", "--placement", "--json")
    report = json.loads(out)
    codes, scale = report["outputs"]
    assert (status, codes["largest_value"], codes["within_rounding"]) == (0, 127, True)
    assert scale["largest_error"] <= 1e-6 * scale["largest_value"]
    assert report["placement"][0]["provider"] == "CPUExecutionProvider"


def test_names_stay_text(command):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = "[bold]y[/]\x1b[2J"
    onnx.save(model, "model.onnx")
    assert r"[bold]y[/]\x1b[2J" in command("run", "model.onnx")[1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x2": None}, "input x2: expected an array, found only x1, gamma"),
        ({"extra": np.ones(1)}, "inputs: expected only x1, x2, gamma, found 'extra'"),
        ({"gamma": np.full(64, 1e300)}, "input gamma: expected values that fit bfloat16"),
        ({"gamma": np.array([{}])}, "not a whole .npz file"),
        ({"gamma": np.ones(63)}, "gamma"),
        ({"gamma": np.ones(64, np.uint16)}, "found uint16, which could be either"),
    ],
)
def test_bad_inputs_are_named_and_nothing_is_written(command, arrays, message):
    np.savez("in.npz", **{name: a for name, a in (norm_feeds() | arrays).items() if a is not None})
    status, out, err = command("run", "model.onnx", "-i", "in.npz", "-o", "out.npz")
    assert (status, out) == (1, "")
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["in.npz", "model.onnx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dim", "M=2"], "expected one of ['N'], found 'M'"),
        (["-i", "model.onnx"], "not a whole .npz file"),
        (["-i", "."], "expected files such as input_0.pb"),
        (["-o", "nowhere/out.npz"], "cannot write 'nowhere/out.npz'"),
    ],
)
def test_bad_arguments_get_one_line(command, arguments, message):
    status, _, err = command("run", "model.onnx", *arguments)
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
