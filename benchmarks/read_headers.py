"""Times `regop.read`. Fails unless 500 operators take under two seconds, and time is linear."""

import sys
import tempfile
import timeit
from pathlib import Path

from onnx_ops import regop

_OPERATORS = 500
_LONGEST_SECONDS = 2
_GROWTH = 4
_LINEAR_WITHIN = 1.5


def operator(name: str) -> str:
    """As large as AddRmsNormDynamicQuant: 11 ports, 3 attributes and a comment for each."""
    types = "TensorType({DT_FLOAT16, DT_BF16, DT_FLOAT})"
    clauses = [f".INPUT(x{index}, {types})" for index in range(6)]
    clauses += [f".OUTPUT(y{index}, {types})" for index in range(5)]
    clauses += [f".ATTR(a{index}, Float, 1e-6f)" for index in range(3)]
    comment = f" * @li x0: {'Some words about it. ' * 4}\n * {'And some more. ' * 6}\n" * 14
    head = f"/**\n * @brief An operator.\n * @par Inputs:\n{comment} */\nREG_OP({name})"
    return "\n    ".join([head, *clauses, f".OP_END_FACTORY_REG({name})\n"])


def seconds_to_read(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "operators.h")
        path.write_text("".join(operator(f"Operator{index}") for index in range(count)))
        seconds = min(timeit.repeat(lambda: regop.read(path), number=1, repeat=3))
        print(f"{count} operators, {path.stat().st_size / 2**20:.1f} MiB: {seconds:.2f} s")
    return seconds


def main() -> int:
    few, many = seconds_to_read(_OPERATORS), seconds_to_read(_GROWTH * _OPERATORS)
    return 0 if few < _LONGEST_SECONDS and many / few < _GROWTH * _LINEAR_WITHIN else 1


if __name__ == "__main__":
    sys.exit(main())
