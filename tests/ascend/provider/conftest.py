"""Tests of the real onnxruntime-cann wheel, over the stand-in. `.ci/ascend` runs them."""

import onnxruntime
import pytest

from tests.ascend import stand_in

if "CANNExecutionProvider" not in onnxruntime.get_available_providers():
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cann")
    stand_in.build(folder)
    stand_in.connect(folder)
    return folder


@pytest.fixture(autouse=True)
def device(libraries, tmp_path, monkeypatch):
    """Every test also shows that CANN's rules were kept, and that no handle was left."""
    monkeypatch.chdir(tmp_path)
    stand_in.device.reset()
    yield stand_in.device
    assert not stand_in.device.complaints, "\n".join(stand_in.device.complaints)
    assert not stand_in.device.handles
