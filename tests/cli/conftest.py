import onnx
import pytest

from onnx_ops.cli import main
from tests.runtime.graphs import norm


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `onnx-ops` in a folder that holds `model.onnx`. Gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    onnx.save(norm(), "model.onnx")
    return lambda *arguments: (main(arguments), *capsys.readouterr())
