from pathlib import Path

import pytest

from onnx_ops import cli


@pytest.fixture(scope="session")
def headers():
    return Path(__file__).with_name("headers")


@pytest.fixture
def header(tmp_path):
    """Saves text or bytes as a header."""

    def save(content, name="op.h"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def command(capsys):
    """Runs `onnx-ops`, and gives its status, stdout and stderr."""
    return lambda *arguments: (cli.main(list(map(str, arguments))), *capsys.readouterr())
