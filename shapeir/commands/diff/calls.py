"""`diff`, from two models to a verdict."""

import os
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from shapeir.analysis.shapes import Sizes
from shapeir.commands.diff.batches import batch_changes, proven_axes, spelt_for
from shapeir.commands.diff.callers import restricted
from shapeir.commands.diff.comparison import compare
from shapeir.commands.diff.from_report import cost_of, release_of
from shapeir.commands.diff.reading import read_saved
from shapeir.commands.diff.release import Release
from shapeir.commands.diff.saved import as_saved
from shapeir.errors import OptionError, UnreadableModelError
from shapeir.files import ModelSource, read_model
from shapeir.files.names import checked_path
from shapeir.session.baseline import accepted_by
from shapeir.session.calls import analyse
from shapeir.session.gate import Judged, Verdict
from shapeir.session.options import Keywords, Options
from shapeir.session.report import Report
from shapeir.session.settings import Settings
from shapeir.session.verdicts import faults_of, verdict_on
from shapeir.tensor import TensorShape, Type

_OLD, _NEW = "the old model", "the new model"

_Values = Mapping[str, tuple[int | float, ...]]


@dataclass(frozen=True)
class Difference(Judged):
    """The result of `diff`. The verdict accepts the errors that the old model had too."""

    verdict: Verdict

    def __repr__(self) -> str:
        return f"<Difference {self._summary()}>"


def diff(old: ModelSource, new: ModelSource, **options: Unpack[Keywords]) -> Difference:
    """Say what a new model breaks for the callers of an old one, which may be a saved contract.

    The keywords are the command's flags. Raises `ShapeirError` if the two cannot be compared.
    """
    chosen = Settings.of(options).options_for_one(_path_of(new))
    return Difference(compared(old, new, chosen)[0])


def compared(
    old: ModelSource,
    new: ModelSource,
    given: Options,
    on_report: Callable[[Report], None] = lambda report: None,
) -> tuple[Verdict, Report]:
    """Return the verdict and the new model's report. `on_report` sees each model's report."""
    sizes = given.sizes()
    options = replace(given, shape=(), dim=(), value=(), batch=())  # the sizes are the callers'
    after = _read(new, _NEW, options)
    if isinstance(after, Release):
        raise OptionError(f"{new}: is a saved contract, but NEW must be a model")
    before = _read(old, _OLD, options, after.graph.producers)
    for report in (before, after):
        if isinstance(report, Report):
            on_report(report)
    pinned = _pinned(sizes, _inputs_of(before), after.inference.declared)
    release = _release(before, after, sizes, pinned)
    stops_working = release.works and after.inference.fails  # and `compare` says why
    errors = [] if stops_working else faults_of(after)
    shared = accepted_by(release.errors, errors, nodes_may_be_renamed=True).positions
    release = restricted(release, sizes, after.inference.declared)
    analyses = after.passes.analyses
    findings = [
        *(error for at, error in enumerate(errors) if at not in shared),
        *batch_changes(release, analyses.at(Sizes(values=pinned)) if pinned else analyses),
        *compare(release, after.inference, cost_of(after)),
    ]
    accepted = [errors[at] for at in sorted(shared)]
    return replace(verdict_on(findings, after), accepted=accepted), after


def _path_of(model: ModelSource) -> Path | None:
    return checked_path(model, "a model") if isinstance(model, str | os.PathLike) else None


def _read(
    model: ModelSource, role: str, options: Options, names: Container[str] = ()
) -> Release | Report:
    """Return the saved contract that a file holds, or else the report on the model."""
    path = _path_of(model)
    may_be_saved = path and (role == _OLD or path.is_file())  # a pipe can be read only once
    try:
        saved = read_saved(path, names) if path and may_be_saved else None
        return saved or analyse(read_model(model), options)
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path or role}: {error}") from None


def _inputs_of(old: Release | Report) -> Mapping[str, Type]:
    return old.terms.inputs if isinstance(old, Release) else old.inference.declared


def _pinned(sizes: Sizes, old: Mapping[str, Type], new: Mapping[str, Type]) -> _Values:
    """Return the given values of the inputs that have one fixed shape in both models."""
    fixed = {name for name, kind in old.items() if isinstance(kind, TensorShape) and kind.is_static}
    return {k: values for k, values in sizes.values.items() if k in fixed and old[k] == new.get(k)}


def _release(old: Release | Report, new: Report, sizes: Sizes, pinned: _Values) -> Release:
    inputs = _inputs_of(old)
    batch = spelt_for(sizes.batch, inputs, new.inference.declared)
    if isinstance(old, Release):  # its batch was chosen when it was saved
        return old
    shapes = sizes.for_inputs(inputs, old.contract.terms.optional).shapes
    ranks = {name: len(shape) for name, shape in shapes.items()}
    inference = old.inference.with_ranks(ranks)
    release = release_of(old, inference)
    # A float, or a value in place of a default, has no symbol that `restricted` could narrow.
    if values := {name: pinned[name] for name in pinned if name not in release.elements}:
        release = release_of(old, inference.replay(replace(inference.sizes, values=values)))
    if batch:
        release = replace(release, independent_along=proven_axes(old.passes.analyses, batch))
    return as_saved(release)
