"""Check, rewrite and run ONNX models that use CANN's fused operators."""

import argparse
import importlib
import importlib.metadata
import pkgutil
import sys
from collections.abc import Sequence

from onnx_ops.errors import Error
from onnx_ops.installation import DISTRIBUTION

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        status: int = args.run(args)
    except (Error, OSError, MemoryError) as error:
        print(f"onnx-ops: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _parser() -> argparse.ArgumentParser:
    """Each public module here is a command, with `add_arguments(parser)` and `run(args)`."""
    parser = argparse.ArgumentParser(prog="onnx-ops", description=__doc__)
    version = importlib.metadata.version(DISTRIBUTION)
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in (module.name for module in pkgutil.iter_modules(__path__)):
        if not name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{name}")
            command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
