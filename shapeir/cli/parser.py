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
    parser.add_argument(
        "models",
        nargs="*",
        type=_path,
        metavar="MODEL_OR_DIR",
        help="model files, or folders to search for models",
    )
    parser.add_argument(
        "--connect",
        action="append",
        metavar="A.onnx:OUT=B.onnx:IN",
        help="connect an output of one model to an input of another, and check the models "
        "together; * in a name matches any text",
    )
    parser.add_argument(
        "--changed",
        action="store_true",
        help="treat the arguments as changed files, and check the models that depend on them",
    )
    _analysis(parser)
    _gate(parser)
    _format(parser, *CI_FORMATS)
    parser.add_argument(
        "-o", "--output", type=_path, metavar="FILE", help="write the report to this file"
    )
    parser.add_argument(
        "-j", "--jobs", type=_count, default=1, metavar="N", help="check up to N models in parallel"
    )


def _infer(parser: ArgumentParser) -> None:
    """List the shape of every tensor, or write the shapes into a copy of the model."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="OUT",
        help="write a copy of the model, with the inferred shapes, to this file",
    )
    _analysis(parser)
    _format(parser)


def _fix(parser: ArgumentParser) -> None:
    """Write a repaired copy of a model, optionally with a dynamic batch or constant shapes."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="OUT",
        required=True,
        help="write the repaired model to this file",
    )
    add = parser.add_argument_group("repairs").add_argument
    add("--dynamic-batch", action="store_true", help="make the model run at any batch size")
    add(
        "--fold",
        action="store_true",
        help="replace shape computations with constants, using the sizes that you give",
    )
    add("--select", action="append", metavar="CODE,...", help="repair and report only these codes")
    add("--ignore", action="append", metavar="CODE,...", help="do not repair or report these codes")
    add(
        "--target",
        action="append",
        metavar="NAME",
        help="also repair for this runtime, such as 'onnxruntime>=1.18'",
    )
    add = parser.add_argument_group("real runs").add_argument
    add(
        "--verify",
        action="store_true",
        help="before writing, run both models in onnxruntime and compare their outputs",
    )
    add(
        "--rtol",
        type=float,
        metavar="X",
        help="the relative tolerance for outputs; the default depends on the dtype",
    )
    add(
        "--atol",
        type=float,
        metavar="X",
        help="the absolute tolerance for outputs; the default depends on the dtype",
    )
    _analysis(parser)
    _format(parser)


def _contract(parser: ArgumentParser) -> None:
    """Say which input sizes work, and why others do not."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="FILE",
        help="save the contract to this file; the default format is JSON, which `diff` reads",
    )
    _analysis(parser)
    _format(parser, "triton", "trtexec")


def _diff(parser: ArgumentParser) -> None:
    """Compare two versions of a model, and say what the new one breaks for callers."""
    parser.add_argument(
        "old", type=_path, metavar="OLD", help="the old model, or its contract saved as JSON"
    )
    parser.add_argument("new", type=_path, metavar="NEW", help="the new model")
    _analysis(parser)
    _strictness(parser)
    _format(parser, *CI_FORMATS)


def _verify(parser: ArgumentParser) -> None:
    """Run a model in onnxruntime, and check the real shapes and values."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "--inputs",
        action="append",
        type=_archive,
        metavar="FILE.npz",
        help="use the inputs in this file instead of generated ones",
    )
    add = parser.add_argument_group("numbers").add_argument
    add(
        "--against",
        type=_path,
        metavar="OTHER.onnx",
        help="compare the outputs with those of this model",
    )
    add(
        "--rtol",
        type=float,
        metavar="X",
        help="the relative tolerance for outputs; the default depends on the dtype",
    )
    add(
        "--atol",
        type=float,
        metavar="X",
        help="the absolute tolerance for outputs; the default depends on the dtype",
    )
    add(
        "--precision",
        choices=("float16",),
        help="list the tensors whose values are too large or too small for this type",
    )
    _analysis(parser)
    _strictness(parser)
    _format(parser, *CI_FORMATS)


def _layout(parser: ArgumentParser) -> None:
    """Show how a layout or an engine pads tensors, and where it converts between layouts."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    _analysis(parser)
    _format(parser)


def _cost(parser: ArgumentParser) -> None:
    """Count parameter bytes, multiply-accumulates and peak memory."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "--largest", metavar="DIM", help="find the largest size of this dim that fits in --budget"
    )
    _analysis(parser)
    _format(parser)


def _report(parser: ArgumentParser) -> None:
    """Check a model, and write the result as an HTML page that works offline."""
    parser.add_argument("model", type=_path, metavar="MODEL", help="the model file")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="FILE",
        required=True,
        help="write the HTML page to this file",
    )
    _analysis(parser)
    _gate(parser)


def _explain(parser: ArgumentParser) -> None:
    """Explain the code of a finding, or list all codes."""
    parser.add_argument("code", nargs="?", metavar="CODE", help="a code, such as reshape-size")
    _plugins(parser)
    _format(parser)


def _passes(parser: ArgumentParser) -> None:
    """List the passes in the order that they run."""
    _plugins(parser)
    _format(parser)


def _targets(parser: ArgumentParser) -> None:
    """List the runtimes that --target accepts."""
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
        (
            "--shape",
            "INPUT:1x3x224x224",
            "set the shape of an input; write ? for any size, or 1..512 for a range",
        ),
        (
            "--dim",
            "NAME=SIZE",
            "set a dim to one size (batch=1), a range with an optional step (height=32..1024:32) "
            "or a formula of other dims (total=past+sequence)",
        ),
        (
            "--value",
            "INPUT=VALUE",
            "set the value of a small input (sr=16000), or the range of any input's values "
            "(ids=0..99)",
        ),
        (
            "--batch",
            "DIM",
            "say which dim is the batch, by name or as INPUT:AXIS; by default shapeir guesses",
        ),
    ):
        sizes.add_argument(flag, action="append", metavar=metavar, help=purpose)
    add = parser.add_argument_group("memory").add_argument
    add(
        "--layout",
        metavar="NAME",
        help="assume that tensors are stored in this layout, such as N16CX or step:1x8x1x16",
    )
    add(
        "--engine",
        metavar="NAME",
        help="assume the layouts that this engine chooses, such as onnxruntime-avx512",
    )
    add(
        "--budget",
        metavar="SIZE",
        help="the memory limit for parameters and activations together, such as 2GiB",
    )
    parser.add_argument(
        "--weights",
        action=BooleanOptionalAction,
        help="also read large weights, and report NaN and inf in them",
    )
    _plugins(parser)
    parser.add_argument(
        "--timings", action="store_true", help="show how often each pass ran, and how long it took"
    )


def _gate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="append",
        metavar="NAME",
        help="also check that this runtime supports the model, such as 'onnxruntime>=1.18'; "
        "`shapeir targets` lists the names",
    )
    parser.add_argument(
        "--triton",
        type=_path,
        metavar="FILE",
        help="also check this config.pbtxt against the model",
    )
    add = parser.add_argument_group("when a model fails").add_argument
    add("--select", action="append", metavar="CODE,...", help="report only these codes")
    add("--ignore", action="append", metavar="CODE,...", help="do not report these codes")
    add(
        "--fail-on",
        metavar="SEVERITY",
        help="the lowest severity that fails: error (the default), warning or info",
    )
    add("--strict", action=BooleanOptionalAction, help="fail if anything could not be checked")
    add("--baseline", type=_path, metavar="FILE", help="accept the findings that this file lists")
    add(
        "--update-baseline",
        action="store_true",
        help="write the current findings to the baseline file",
    )


def _strictness(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("when a model fails").add_argument
    add("--ignore", action="append", metavar="CODE,...", help="do not report these codes")
    add(
        "--fail-on",
        metavar="SEVERITY",
        help="the lowest severity that fails: error (the default), warning or info",
    )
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
        "--config",
        type=_path,
        metavar="FILE",
        help="read settings from this file instead of the nearest shapeir.toml",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        type=_path,
        metavar="FILE.py",
        help="load a plugin, by file or module name",
    )
    for flag, purpose in (
        (
            "--passes",
            "also run these passes; if you name a default pass, only the named passes run",
        ),
        ("--skip", "do not run these passes"),
    ):
        parser.add_argument(flag, action="append", metavar="NAME,...", help=purpose)


def _format(parser: ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--format", choices=("text", "json", *more), default="text", help="the format of the output"
    )
