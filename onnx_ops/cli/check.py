"""List every problem in a model."""

import argparse
import dataclasses
import warnings

import onnx_ops
from onnx_ops.cli._output import add_json_option, message, print_json, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file")
    parser.add_argument(
        "--soc", metavar="CHIP", help="also report what this chip lacks, such as Ascend910B3"
    )
    parser.add_argument(
        "--declarations", metavar="DIR", help="further operators, from `onnx-ops regop import`"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    problems: tuple[onnx_ops.Problem, ...] = ()
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", UserWarning)
        try:
            onnx_ops.check(args.model, args.soc, declarations=args.declarations)
        except onnx_ops.ValidationError as error:
            problems = error.problems
    for doubt in doubts:
        message(f"onnx-ops: warning: {doubt.message}")
    if args.json:
        print_json({"valid": not problems, "problems": list(map(dataclasses.asdict, problems))})
    else:
        for line in problems or [f"{args.model}: valid"]:
            print(printable(str(line)))
    return 1 if problems else 0
