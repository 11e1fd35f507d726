"""The commands and their flags. Nothing here imports onnx, so that `--help` is instant."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from shapeir.files.names import path_fault, special_kind
from shapeir.version import __version__
from shapeir.wording import printable

CI_FORMATS = ("sarif", "junit", "github", "markdown")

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
    parser.add_argument("models", nargs="*", type=_path, metavar="MODEL_OR_DIR")
    parser.add_argument(
        "--connect",
        action="append",
        metavar="A.onnx:OUT=B.onnx:IN",
        help="feed an output to an input, and check the whole chain; * matches many names",
    )
    parser.add_argument(
        "--changed", action="store_true", help="check the models that depend on the given files"
    )
    _analysis(parser)
    _gate(parser)
    _format(parser, *CI_FORMATS)
    parser.add_argument("-o", "--output", type=_path, metavar="FILE", help="write the report here")
    parser.add_argument(
        "-j", "--jobs", type=_count, default=1, metavar="N", help="check in this many processes"
    )


def _infer(parser: ArgumentParser) -> None:
    """List every tensor's shape, or write an annotated model."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument(
        "-o", "--output", type=_path, metavar="OUT", help="write an annotated copy here"
    )
    _analysis(parser)
    _format(parser)


def _fix(parser: ArgumentParser) -> None:
    """Write a repaired copy of a model, with a dynamic batch or folded shapes if asked."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument(
        "-o", "--output", type=_path, metavar="OUT", required=True, help="write the copy here"
    )
    add = parser.add_argument_group("repairs").add_argument
    add("--dynamic-batch", action="store_true", help="make the model run at any batch size")
    add("--fold", action="store_true", help="fold shape arithmetic, at the sizes that are given")
    add("--select", action="append", metavar="CODE,...", help="repair and report only these codes")
    add("--ignore", action="append", metavar="CODE,...", help="neither repair nor report these")
    add("--target", action="append", metavar="NAME", help="also for, say, 'onnxruntime>=1.18'")
    add = parser.add_argument_group("real runs").add_argument
    add("--verify", action="store_true", help="first compare it with the original in onnxruntime")
    add("--rtol", type=float, metavar="X", help="the relative tolerance; by default, the dtype's")
    add("--atol", type=float, metavar="X", help="the absolute tolerance; by default, the dtype's")
    _analysis(parser)
    _format(parser)


def _contract(parser: ArgumentParser) -> None:
    """Say which input sizes work, and why others do not."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="FILE",
        help="save it here; by default as JSON, for `diff`",
    )
    _analysis(parser)
    _format(parser, "triton", "trtexec")


def _diff(parser: ArgumentParser) -> None:
    """Say what a new export breaks for the callers of an old one."""
    parser.add_argument(
        "old", type=_path, metavar="OLD", help="a model, or a contract saved as JSON"
    )
    parser.add_argument("new", type=_path, metavar="NEW", help="a model")
    _analysis(parser)
    _strictness(parser)
    _format(parser, *CI_FORMATS)


def _verify(parser: ArgumentParser) -> None:
    """Run a model in onnxruntime, and test its shapes and its numbers."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument(
        "--inputs",
        action="append",
        type=_archive,
        metavar="FILE.npz",
        help="run on these, not on made-up inputs",
    )
    add = parser.add_argument_group("numbers").add_argument
    add("--against", type=_path, metavar="OTHER.onnx", help="compare the outputs with this model's")
    add("--rtol", type=float, metavar="X", help="the relative tolerance; by default, the dtype's")
    add("--atol", type=float, metavar="X", help="the absolute tolerance; by default, the dtype's")
    add("--precision", choices=("float16",), help="list the tensors that this type cannot hold")
    _analysis(parser)
    _strictness(parser)
    _format(parser, *CI_FORMATS)


def _layout(parser: ArgumentParser) -> None:
    """Show how tensors are padded in a layout or an engine, and the reorders."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    _analysis(parser)
    _format(parser)


def _cost(parser: ArgumentParser) -> None:
    """Count parameter bytes, multiply-accumulates and peak memory."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument("--largest", metavar="DIM", help="find the largest size within --budget")
    _analysis(parser)
    _format(parser)


def _report(parser: ArgumentParser) -> None:
    """Check a model, and write the result as an HTML page that works offline."""
    parser.add_argument("model", type=_path, metavar="MODEL")
    parser.add_argument(
        "-o", "--output", type=_path, metavar="FILE", required=True, help="write the page here"
    )
    _analysis(parser)
    _gate(parser)


def _explain(parser: ArgumentParser) -> None:
    """Explain a finding's code, or list them all."""
    parser.add_argument("code", nargs="?", metavar="CODE")
    _plugins(parser)
    _format(parser)


def _passes(parser: ArgumentParser) -> None:
    """List the passes in the order that they run."""
    _plugins(parser)
    _format(parser)


def _targets(parser: ArgumentParser) -> None:
    """List what --target can check for."""
    _plugins(parser)
    _format(parser)


_COMMANDS: tuple[Callable[[ArgumentParser], None], ...] = (
    _check,
    _infer,
    _fix,
    _contract,
    _layout,
    _cost,
    _diff,
    _verify,
    _report,
    _explain,
    _passes,
    _targets,
)


def _analysis(parser: ArgumentParser) -> None:
    """Add the flags of every command that analyses a model. Each is named like its keyword."""
    sizes = parser.add_argument_group("sizes")
    for flag, metavar, purpose in (
        ("--shape", "INPUT:1x3x224x224", "the shape of an input; ? is any size, 1..512 a range"),
        (
            "--dim",
            "NAME=SIZE",
            "pin a dim, bound it (height=32..1024:32) or tie it (total=past+sequence)",
        ),
        ("--value", "INPUT=VALUE", "fix a small input, or bound any: ids=0..99"),
        ("--batch", "DIM", "the batch, as a dim or as INPUT:AXIS; by default it is guessed"),
    ):
        sizes.add_argument(flag, action="append", metavar=metavar, help=purpose)
    add = parser.add_argument_group("memory").add_argument
    add("--layout", metavar="NAME", help="store tensors like this, such as N16CX or step:1x8x1x16")
    add("--engine", metavar="NAME", help="store them as this does, such as onnxruntime-avx512")
    add("--budget", metavar="SIZE", help="the most for parameters and activations, such as 2GiB")
    parser.add_argument(
        "--weights", action=BooleanOptionalAction, help="also read large weights, for NaN and inf"
    )
    _plugins(parser)
    parser.add_argument("--timings", action="store_true", help="show each pass's calls and time")


def _gate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", action="append", metavar="NAME", help="also check for, say, 'onnxruntime>=1.18'"
    )
    parser.add_argument(
        "--triton",
        type=_path,
        metavar="FILE",
        help="also check this config.pbtxt against the model",
    )
    add = parser.add_argument_group("what fails a model").add_argument
    add("--select", action="append", metavar="CODE,...", help="report only these codes")
    add("--ignore", action="append", metavar="CODE,...", help="do not report these codes")
    add("--fail-on", metavar="SEVERITY", help="error (the default), warning or info")
    add("--strict", action=BooleanOptionalAction, help="fail if anything could not be checked")
    add("--baseline", type=_path, metavar="FILE", help="accept the findings that this file lists")
    add("--update-baseline", action="store_true", help="write today's findings to the baseline")


def _strictness(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what fails a model").add_argument
    add("--ignore", action="append", metavar="CODE,...", help="do not report these codes")
    add("--fail-on", metavar="SEVERITY", help="error (the default), warning or info")
    add("--strict", action=BooleanOptionalAction, help="fail if anything could not be checked")


def _path(text: str) -> str:
    if fault := path_fault(text):
        raise ArgumentTypeError(f"the path {fault}")
    return text


def _archive(text: str) -> str:
    if kind := special_kind(Path(_path(text))):  # an archive is read from its end
        raise ArgumentTypeError(f"{text} is {kind}, not a file")
    return text


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a number of 1 or more")
    return int(text)


def _plugins(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=_path, metavar="FILE", help="read this, not the nearest shapeir.toml"
    )
    parser.add_argument(
        "--plugin",
        action="append",
        type=_path,
        metavar="FILE.py",
        help="load a plugin, by file or module name",
    )
    for flag, purpose in (
        ("--passes", "switch these passes on; if one is on by default, run only those named"),
        ("--skip", "leave these passes out"),
    ):
        parser.add_argument(flag, action="append", metavar="NAME,...", help=purpose)


def _format(parser: ArgumentParser, *more: str) -> None:
    parser.add_argument("--format", choices=("text", "json", *more), default="text")
