import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import onnx_ops
from tests.operators.case import Case

# Property tests try the same examples on every run, however busy the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val):
    return val.id if isinstance(val, Case) else None


@pytest.fixture(scope="session")
def runner_program(tmp_path_factory):
    """tests/native/runner.cc, linked to the installed library, unless another build is named."""
    if other := os.environ.get("ONNX_OPS_TEST_RUNNER"):
        return other
    root, library = Path(__file__).parents[1], Path(onnx_ops.library_path())
    program = tmp_path_factory.mktemp("runner") / "runner"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-pthread", f"-I{root / 'ort_ext'}"]
    inputs = [root / "tests/native/runner.cc", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run([*compiler, *inputs, "-o", program], check=True)
    return program
