"""`shapeir.fix`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import onnx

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
    request = Request(dynamic_batch, fold, wanted_axes(dynamic), float16, int32)
    request = completed(request, settings, verify, rtol, atol, inputs)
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


def completed(
    request: Request,
    settings: Settings,
    verify: bool,
    rtol: float | None,
    atol: float | None,
    inputs: Inputs | Iterable[Inputs] | None,
) -> Request:
    """Add the pins and the real runs to a request. Refuse at once what would fail in the end."""
    if request.fold:
        request = replace(request, pins=parse_sizes(**sizes_given(settings)))
    if not verify and (rtol is not None or atol is not None):
        raise OptionError("--rtol and --atol apply only to real runs: add --verify")
    if not (verify or request.float16 or inputs is not None):
        return request
    from shapeir.commands.verify.real_inputs import each_of
    from shapeir.commands.verify.runtime import runtime_version
    from shapeir.commands.verify.tolerance import Tolerance

    given = [] if inputs is None else each_of(inputs)
    if verify:
        runtime_version()
    elif request.float16:
        runtime_version("--float16")
    elif given:
        raise OptionError("--inputs applies only to real runs: add --float16 or --verify")
    return replace(request, verify=Tolerance(rtol, atol) if verify else None, inputs=given)


def protect_original(output: Output, model: Path | None, request: Request) -> None:
    """Refuse to write over the model, its weights or a file of inputs."""
    if request.inputs:
        from shapeir.commands.verify.real_inputs import input_files

        output.protect(input_files(request.inputs))
    if model:
        output.protect({model: "the model itself"})
        output.protect_models([model])
