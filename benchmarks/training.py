"""Forward plus backward of the PyTorch modules, beside eager PyTorch and torch.compile."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import onnx_ops.torch as ops
from benchmarks.timing import keep_freed_memory, take_turns
from onnx_ops.cli._output import add_json_option, print_json, print_table

ROWS, WIDTH = 512, 4096
TARGET = 1.5  # times eager's speed
LIMIT = 7.0


class Subject(NamedTuple):
    ours: Callable[..., Any]
    plain: Callable[..., Any]
    inputs: Sequence[torch.Tensor]
    parameters: Sequence[torch.Tensor] = ()


def add_layer_norm(dtype: torch.dtype) -> Subject:
    norm = ops.AddLayerNorm(WIDTH, dtype=dtype)

    def plain(x1: torch.Tensor, x2: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        total = x1 + x2
        return functional.layer_norm(total, [WIDTH], norm.weight, norm.bias), total

    inputs = [torch.randn(ROWS, WIDTH, dtype=dtype, requires_grad=True) for _ in range(2)]
    return Subject(norm, plain, inputs, list(norm.parameters()))


def swiglu(dtype: torch.dtype) -> Subject:
    def plain(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        gate, up = x.chunk(2, dim=-1)
        y = functional.silu(gate.clamp(max=LIMIT)) * up.clamp(-LIMIT, LIMIT)
        return y * weight.to(dtype)

    x = torch.randn(ROWS, 2 * WIDTH, dtype=dtype, requires_grad=True)
    return Subject(ops.SwiGLU(LIMIT), plain, [x, torch.rand(ROWS, 1, requires_grad=True)])


SUBJECTS = {"AddLayerNorm": add_layer_norm, "SwiGLU": swiglu}


def measure(subject: Subject, with_compile: bool) -> dict[str, float]:
    leaves = [*subject.inputs, *subject.parameters]
    outputs = subject.plain(*subject.inputs)
    upstream = [torch.randn_like(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]

    def step(forward: Callable[..., Any]) -> Callable[[], Sequence[torch.Tensor]]:
        return lambda: torch.autograd.grad(forward(*subject.inputs), leaves, upstream)

    rivals = {"ours": step(subject.ours), "eager": step(subject.plain)}
    if with_compile:
        torch.compiler.reset()
        rivals["torch.compile"] = step(torch.compile(subject.plain, dynamic=False))
        rivals["ours, compiled"] = step(torch.compile(subject.ours, dynamic=False))
    expected = rivals["eager"]()[0].float()
    for name, rival in rivals.items():  # a fast wrong answer does not count
        if not (rival()[0] - expected).norm() < 0.02 * expected.norm():
            raise SystemExit(f"the gradient of {name} differs from eager's")
    return take_turns(rivals, turns=21)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    add_json_option(parser)
    args = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    rows: list[dict[str, Any]] = []
    for threads in args.threads:
        torch.set_num_threads(threads)
        for name, make in SUBJECTS.items():
            for dtype in ("bfloat16", "float32"):
                seconds = measure(make(getattr(torch, dtype)), with_compile=not args.quick)
                case = {"module": name, "type": dtype, "threads": threads}
                rows.append(case | {"seconds": seconds, "gain": seconds["eager"] / seconds["ours"]})
    if args.json:
        print_json(rows)
    else:
        print(f"Forward plus backward at {ROWS}×{WIDTH}. Target: {TARGET}× eager's speed.")
        times = [f"{rival} (ms)" for rival in rows[0]["seconds"]]
        print_table(["Module", "Type", "Threads", *times, "Gain on eager", ""], map(cells, rows))


def cells(row: dict[str, Any]) -> list[object]:
    times = (f"{1000 * seconds:.2f}" for seconds in row["seconds"].values())
    verdict = "met" if row["gain"] >= TARGET else "MISSED"
    return [row["module"], row["type"], row["threads"], *times, f"{row['gain']:.2f}×", verdict]


if __name__ == "__main__":
    main()
