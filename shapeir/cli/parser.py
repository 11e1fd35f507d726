"""The commands and their flags. Nothing here imports onnx, so that `--help` is instant."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import NoReturn

from shapeir import __version__
from shapeir.wording import printable

_EPILOG = "exit status: 0 passed, 1 the model failed the check, 2 the check could not be made"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see --help)\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="shapeir",
        description="A type checker for ONNX models.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"shapeir {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in _COMMANDS:
        name, summary = define.__name__.lstrip("_"), define.__doc__ or ""
        options = {"help": summary, "description": summary, "epilog": _EPILOG}
        define(commands.add_parser(name, allow_abbrev=False, **options))  # type: ignore[arg-type]
    return parser


def _check(parser: ArgumentParser) -> None:
    """Find faults, and say which input sizes work."""
    parser.add_argument("models", nargs="+", metavar="MODEL")
    _analysis(parser)
    _format(parser)


def _infer(parser: ArgumentParser) -> None:
    """List every tensor's shape, or write an annotated model."""
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", "--output", metavar="OUT", help="write an annotated copy here")
    _analysis(parser)
    _format(parser)


def _contract(parser: ArgumentParser) -> None:
    """Say which input sizes work, and why others do not."""
    parser.add_argument("model", metavar="MODEL")
    _analysis(parser)
    _format(parser)


def _explain(parser: ArgumentParser) -> None:
    """Explain a finding's code, or list them all."""
    parser.add_argument("code", nargs="?", metavar="CODE")
    _plugins(parser)
    _format(parser)


def _passes(parser: ArgumentParser) -> None:
    """List the passes in the order that they run."""
    _plugins(parser)
    _format(parser)


_COMMANDS: tuple[Callable[[ArgumentParser], None], ...] = (
    _check,
    _infer,
    _contract,
    _explain,
    _passes,
)


def _analysis(parser: ArgumentParser) -> None:
    """Add the flags of every command that analyses a model. Each is named like its keyword."""
    sizes = parser.add_argument_group("sizes")
    for flag, metavar, purpose in (
        ("--shape", "INPUT:1x3x224x224", "the shape of an input; ? is any size, 1..512 a range"),
        ("--dim", "NAME=SIZE", "pin a dim, or bound it as in height=32..1024:32"),
        ("--value", "INPUT=VALUE", "fix the value of a small input"),
    ):
        sizes.add_argument(flag, action="append", metavar=metavar, help=purpose)
    parser.add_argument("--layout", metavar="NAME", help="store tensors like this, such as N16CX")
    _plugins(parser)
    parser.add_argument("--timings", action="store_true", help="show each pass's calls and time")


def _plugins(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", action="append", metavar="FILE.py", help="load a plugin, by file or module name"
    )


def _format(parser: ArgumentParser, *more: str) -> None:
    parser.add_argument("--format", choices=("text", "json", *more), default="text")
