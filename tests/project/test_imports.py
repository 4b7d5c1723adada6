"""Imports point one way."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "onnx_ops"
# A part may import itself, and those of a lower layer.
LAYERS = [
    {"errors", "installation"},
    {"staging", "stored_weights"},
    {"files"},
    {"schema"},
    {"nodes", "reference"},
    {"passes"},
    {"runtime"},
    {"_script_opset"},
    {"fusion", "regop", "script", "torch"},
    {"cli"},
    {"__main__", "__init__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "part",
    sorted(path.stem for path in PACKAGE.iterdir() if not re.search(r"^__|typed", path.name)),
)
def test_a_part_imports_only_what_is_below_it(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    modules = [module for path in files for module in imported(path)]
    ours = {"".join(module[1:2]) for module in modules if module[0] == "onnx_ops"} - {part}
    top = LEVEL["__init__"] if part != "cli" else 0  # the public names are for the command line
    assert {other for other in ours if LEVEL.get(other, top) >= LEVEL[part]} == set()
    assert part == "torch" or all(module[0] != "torch" for module in modules)
