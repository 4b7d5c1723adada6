"""List every problem in a model."""

import argparse
import dataclasses

import onnx_ops
from onnx_ops.cli._output import add_json_option, print_json, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file")
    parser.add_argument(
        "--declarations", metavar="DIR", help="further operators, from `onnx-ops regop import`"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    problems: tuple[onnx_ops.Problem, ...] = ()
    try:
        onnx_ops.check(args.model, declarations=args.declarations)
    except onnx_ops.ValidationError as error:
        problems = error.problems
    if args.json:
        print_json({"valid": not problems, "problems": list(map(dataclasses.asdict, problems))})
    else:
        for line in problems or [f"{args.model}: valid"]:
            print(printable(str(line)))
    return 1 if problems else 0
