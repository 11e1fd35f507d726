"""The flags that several commands share, and the types of their values."""

from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path

from shapeir.files.names import path_fault, special_kind

_Add = Callable[..., Action]
"""The `add_argument` of a group of flags."""


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, metavar="MODEL", help="the model file")


def add_output(parser: ArgumentParser, name: str, purpose: str, *, required: bool = False) -> None:
    parser.add_argument("-o", "--output", type=path, metavar=name, required=required, help=purpose)


def add_reproducer(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reproducer",
        type=path,
        metavar="DIR",
        help="for each error or broken property, write a small model that shows it to this folder",
    )


def add_tolerances(add: _Add) -> None:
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


def add_comparison(add: _Add) -> None:
    add(
        "--against",
        type=path,
        metavar="OTHER.onnx",
        help="compare the outputs with those of this model",
    )
    add(
        "--inputs",
        action="append",
        type=archive,
        metavar="PATH",
        help="use real inputs: an .npz file, an .npy file for each, or a test_data_set folder",
    )
    add("--outputs", action="append", metavar="NAME,...", help="compare only these outputs")
    add_tolerances(add)
    add(
        "--min-cosine",
        type=float,
        metavar="X",
        help="accept a float output whose cosine similarity to the reference is at least this",
    )


def add_analysis(parser: ArgumentParser) -> None:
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
    add_plugins(parser)
    parser.add_argument(
        "--timings", action="store_true", help="show how often each pass ran, and how long it took"
    )


def add_gate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="append",
        metavar="NAME",
        help="also check that this runtime supports the model, such as 'onnxruntime>=1.18'; "
        "`shapeir targets` lists the names",
    )
    parser.add_argument(
        "--triton",
        type=path,
        metavar="FILE",
        help="also check this config.pbtxt against the model",
    )
    add = parser.add_argument_group("when a model fails").add_argument
    add("--select", action="append", metavar="CODE,...", help="report only these codes")
    _add_failing(add)
    add("--baseline", type=path, metavar="FILE", help="accept the findings that this file lists")
    add(
        "--update-baseline",
        action="store_true",
        help="write the current findings to the baseline file",
    )


def add_strictness(parser: ArgumentParser) -> None:
    _add_failing(parser.add_argument_group("when a model fails").add_argument)


def _add_failing(add: _Add) -> None:
    add("--ignore", action="append", metavar="CODE,...", help="do not report these codes")
    add(
        "--fail-on",
        metavar="SEVERITY",
        help="the lowest severity that fails: error (the default), warning or info",
    )
    add("--strict", action=BooleanOptionalAction, help="fail if anything could not be checked")


def path(text: str) -> str:
    if fault := path_fault(text):
        raise ArgumentTypeError(f"the path {fault}")
    return text


def archive(text: str) -> str:
    if kind := special_kind(Path(path(text))):  # an archive is read from its end
        raise ArgumentTypeError(f"{text} is {kind}, not a file")
    return text


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a number of 1 or more")
    return int(text)


def add_plugins(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=path,
        metavar="FILE",
        help="read settings from this file instead of the nearest shapeir.toml",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        type=path,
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


def add_format(parser: ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--format", choices=("text", "json", *more), default="text", help="the format of the output"
    )
