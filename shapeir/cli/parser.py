"""The commands and their flags. Nothing here imports onnx, so that `--help` is instant."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import NoReturn

from shapeir.cli import flags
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
        type=flags.path,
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
    flags.add_analysis(parser)
    flags.add_gate(parser)
    flags.add_format(parser, *CI_FORMATS)
    flags.add_output(parser, "FILE", "write the report to this file")
    flags.add_reproducer(parser)
    parser.add_argument(
        "-j",
        "--jobs",
        type=flags.count,
        default=1,
        metavar="N",
        help="check up to N models in parallel",
    )


def _infer(parser: ArgumentParser) -> None:
    """List the shape of every tensor, or write the shapes into a copy of the model."""
    flags.add_model(parser)
    flags.add_output(
        parser, "OUT", "write a copy of the model, with the inferred shapes, to this file"
    )
    flags.add_analysis(parser)
    flags.add_format(parser)


def _fix(parser: ArgumentParser) -> None:
    """Write a repaired copy of a model, optionally with a dynamic batch or constant shapes."""
    flags.add_model(parser)
    flags.add_output(parser, "OUT", "write the repaired model to this file", required=True)
    add = parser.add_argument_group("repairs").add_argument
    add("--dynamic-batch", action="store_true", help="make the model run at any batch size")
    add(
        "--dynamic",
        action="append",
        metavar="INPUT:AXIS[=NAME]",
        help="make a length, a height or a width dynamic, such as input_ids:1=seq",
    )
    add(
        "--fold",
        action="store_true",
        help="replace shape computations with constants, using the sizes that you give",
    )
    add("--float16", action="store_true", help="compute in float16 wherever real runs allow it")
    add("--int32", action="store_true", help="narrow int64 inputs, and all that fits, to int32")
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
        "--inputs",
        action="append",
        type=flags.archive,
        metavar="PATH",
        help="real inputs for --float16 and --verify, in the forms that `verify` takes",
    )
    flags.add_tolerances(add)
    flags.add_analysis(parser)
    flags.add_format(parser)


def _extract(parser: ArgumentParser) -> None:
    """Write the piece of a model that lies between some tensors."""
    flags.add_model(parser)
    flags.add_output(parser, "OUT", "write the piece to this file", required=True)
    for flag, name, purpose in (
        ("--from", "starts", "make this tensor an input; original inputs stay if still needed"),
        ("--to", "ends", "make this tensor an output, in place of the original outputs"),
    ):
        parser.add_argument(
            flag, action="append", default=[], dest=name, metavar="TENSOR", help=purpose
        )
    flags.add_analysis(parser)


def _contract(parser: ArgumentParser) -> None:
    """Say which input sizes work, and why others do not."""
    flags.add_model(parser)
    flags.add_output(
        parser,
        "FILE",
        "save the contract to this file; the default format is JSON, which `diff` reads",
    )
    flags.add_analysis(parser)
    flags.add_format(parser, "triton", "trtexec")


def _diff(parser: ArgumentParser) -> None:
    """Compare two versions of a model, and say what the new one breaks for callers."""
    parser.add_argument(
        "old", type=flags.path, metavar="OLD", help="the old model, or its contract saved as JSON"
    )
    parser.add_argument("new", type=flags.path, metavar="NEW", help="the new model")
    flags.add_analysis(parser)
    flags.add_strictness(parser)
    flags.add_format(parser, *CI_FORMATS)


def _verify(parser: ArgumentParser) -> None:
    """Run a model in onnxruntime, and check the real shapes and values."""
    flags.add_model(parser)
    add = parser.add_argument_group("numbers").add_argument
    flags.add_comparison(add)
    add(
        "--runtime",
        metavar="NAME",
        help="run it on this too, and compare with the CPU: openvino, webgpu, cuda, tensorrt, "
        "coreml, qnn, nnapi, onnxruntime, or the name of an execution provider",
    )
    add(
        "--precision",
        choices=("float16",),
        help="list the tensors whose values are too large or too small for this type",
    )
    add = parser.add_argument_group("properties").add_argument
    for flag, metavar, purpose in (
        ("--mask", "INPUT", "this input is the mask or the lengths: fail if padding leaks"),
        ("--causal", "DIM", "fail if a position along this dim depends on later ones"),
        (
            "--state",
            "OUT=IN",
            "this output is fed back to this input, with * for any text: "
            "fail if a sequence gives another result in pieces",
        ),
    ):
        add(flag, action="append", metavar=metavar, help=purpose)
    flags.add_reproducer(parser)
    flags.add_analysis(parser)
    flags.add_strictness(parser)
    flags.add_format(parser, *CI_FORMATS)


def _layout(parser: ArgumentParser) -> None:
    """Show how a layout or an engine pads tensors, and where it converts between layouts."""
    flags.add_model(parser)
    flags.add_analysis(parser)
    flags.add_format(parser)


def _cost(parser: ArgumentParser) -> None:
    """Count parameter bytes, multiply-accumulates and peak memory."""
    flags.add_model(parser)
    parser.add_argument(
        "--largest", metavar="DIM", help="find the largest size of this dim that fits in --budget"
    )
    flags.add_analysis(parser)
    flags.add_format(parser)


def _report(parser: ArgumentParser) -> None:
    """Check a model, and write the result as an HTML page that works offline."""
    flags.add_model(parser)
    flags.add_output(parser, "FILE", "write the HTML page to this file", required=True)
    flags.add_comparison(parser.add_argument_group("comparison with a reference").add_argument)
    flags.add_analysis(parser)
    flags.add_gate(parser)


def _explain(parser: ArgumentParser) -> None:
    """Explain the code of a finding, or list all codes."""
    parser.add_argument("code", nargs="?", metavar="CODE", help="a code, such as reshape-size")
    flags.add_plugins(parser)
    flags.add_format(parser)


def _passes(parser: ArgumentParser) -> None:
    """List the passes in the order that they run."""
    flags.add_plugins(parser)
    flags.add_format(parser)


def _targets(parser: ArgumentParser) -> None:
    """List the runtimes that --target accepts."""
    flags.add_plugins(parser)
    flags.add_format(parser)


_COMMANDS: tuple[Callable[[ArgumentParser], None], ...] = (
    _check,
    _infer,
    _fix,
    _extract,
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
