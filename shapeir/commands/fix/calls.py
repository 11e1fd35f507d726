"""`shapeir.fix`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import onnx

from shapeir.analysis.shapes import Sizes
from shapeir.collector import collection_paused
from shapeir.commands.fix.changes import Change
from shapeir.commands.fix.fixing import Request, fixed
from shapeir.commands.fix.wanted import wanted_axes
from shapeir.errors import OptionError
from shapeir.files import ModelSource, read_model, write_model
from shapeir.session.calls import guard_saving
from shapeir.session.options import Keywords
from shapeir.session.output import Output
from shapeir.session.settings import Settings
from shapeir.session.spellings import parse_sizes
from shapeir.wording import listed

if TYPE_CHECKING:
    from shapeir.commands.verify.real_inputs import Inputs


def fix(
    model: ModelSource,
    output: str | os.PathLike[str],
    dynamic_batch: bool = False,
    fold: bool = False,
    *,
    dynamic: str | Sequence[str] = (),
    float16: bool = False,
    inputs: Inputs | Iterable[Inputs] | None = None,
    int32: bool = False,
    verify: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Unpack[Keywords],
) -> list[Change]:
    """Write a repaired copy of a model, and return the changes. The keywords are the flags.

    Raises `ShapeirError`, and writes nothing, if it cannot do what was asked. A fault that has no
    repair stays in the copy, where `check` finds it.
    """
    settings = Settings.of(options)
    if not (fold or verify or float16) and (unused := sizes_given(settings)):
        raise OptionError(
            f"{listed(f'{name}=' for name in unused)} would change nothing: add fold=True to pin "
            "the copy to those sizes, or verify=True to try it at them"
        )
    request = request_for(dynamic_batch, fold, verify, rtol, atol, settings)
    request = replace(request, dynamic=wanted_axes(dynamic), int32=int32)
    request = with_runs(request, float16, inputs)
    if isinstance(model, onnx.ModelProto):
        given, model = model, onnx.ModelProto()
        model.CopyFrom(given)
    target, file = Output.of(output, is_model=True), read_model(model)
    chosen = settings.options_for_one(file.path)
    protect_original(target, file.path, request)
    target.protect(settings.files(chosen))
    with collection_paused():
        result = fixed(file, chosen, request)
        guard_saving(result.graph, target)
        file = result.graph.file
        result.graph.release()
    write_model(file, file.proto, target.path)
    return [*result.changes]


def sizes_given(settings: Settings) -> dict[str, Any]:
    """Return the options `shape`, `dim` and `value` of the call itself, without the config's."""
    given = settings.given
    return {name: given[name] for name in ("shape", "dim", "value") if given.get(name)}


def request_for(
    dynamic_batch: bool,
    fold: bool,
    verify: bool,
    rtol: float | None,
    atol: float | None,
    settings: Settings,
) -> Request:
    """Return the request for some flags. Refuse at once what could not be verified in the end."""
    pins = parse_sizes(**sizes_given(settings)) if fold else Sizes()
    if not verify:
        if rtol is not None or atol is not None:
            raise OptionError("--rtol and --atol apply only to real runs: add --verify")
        return Request(dynamic_batch, fold, None, pins)
    from shapeir.commands.verify.runtime import runtime_version
    from shapeir.commands.verify.tolerance import Tolerance

    runtime_version()
    return Request(dynamic_batch, fold, Tolerance(rtol, atol), pins)


def with_runs(request: Request, float16: bool, inputs: Inputs | Iterable[Inputs] | None) -> Request:
    """Add float16 and real inputs to a request. Refuse at once what would fail in the end."""
    given = []
    if inputs is not None:
        from shapeir.commands.verify.real_inputs import each_of

        given = each_of(inputs)
    if given and not (float16 or request.verify):
        raise OptionError("--inputs applies only to real runs: add --float16 or --verify")
    if float16:
        from shapeir.commands.verify.runtime import runtime_version

        runtime_version("--float16")
    return replace(request, float16=float16, inputs=given)


def protect_original(output: Output, model: Path | None, request: Request) -> None:
    """Refuse to write over the model, its weights or a file of inputs."""
    if request.inputs:
        from shapeir.commands.verify.real_inputs import input_files

        output.protect(input_files(request.inputs))
    if model:
        output.protect({model: "the model itself"})
        output.protect_models([model])
