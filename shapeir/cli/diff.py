"""`shapeir diff`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from shapeir.analysis.shapes import Sizes
from shapeir.api.baseline import accepted_by
from shapeir.api.options import Options
from shapeir.api.report import Report
from shapeir.api.verdicts import faults_of, verdict_on
from shapeir.cli.analysis import options_of, report_on, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.releases import cost_of, release_of
from shapeir.cli.status import Status
from shapeir.errors import OptionError, UnreadableModelError
from shapeir.releases.batches import batch_changes, proven_axes, spelt_for
from shapeir.releases.callers import restricted
from shapeir.releases.comparison import compare
from shapeir.releases.reading import read_saved
from shapeir.releases.release import Release
from shapeir.releases.saved import as_saved
from shapeir.reports.releases import diff_json, diff_rows
from shapeir.reports.terminal import show


def run(arguments: Namespace) -> Status:
    given = options_of(arguments, arguments.new)
    sizes = given.sizes()
    options = replace(given, shape=(), dim=(), value=(), batch=())  # the sizes are the callers'
    before = _saved(arguments.old) or report_on(arguments.old, arguments, options)
    if Path(arguments.new).is_file() and _saved(arguments.new):
        raise OptionError(f"{arguments.new}: is a saved contract, but NEW must be a model")
    new = report_on(arguments.new, arguments, options)
    old = _release(before, new, options, sizes)
    errors = [] if new.inference.fails else faults_of(new)  # `compare` says why no size works
    shared = accepted_by(old.errors, errors, nodes_may_be_renamed=True).positions
    new_errors = [error for at, error in enumerate(errors) if at not in shared]
    old = restricted(old, sizes, new.inference.declared)
    with stdout_to_stderr():
        changes = [
            *batch_changes(old, new.passes.analyses),
            *compare(old, new.inference, cost_of(new, options)),
        ]
    verdict = verdict_on([*new_errors, *changes], new)
    verdict = replace(verdict, accepted=[errors[at] for at in sorted(shared)])
    if arguments.format == "json":
        sys.stdout.write(diff_json(verdict))
    else:
        show(diff_rows(arguments.new, verdict))
    return status_for(verdict)


def _saved(path: str) -> Release | None:
    try:
        return read_saved(Path(path))
    except UnreadableModelError as error:
        raise UnreadableModelError(f"{path}: {error}") from None


@stdout_to_stderr()
def _release(old: Release | Report, new: Report, options: Options, sizes: Sizes) -> Release:
    inputs = old.terms.inputs if isinstance(old, Release) else old.inference.declared
    batch = spelt_for(sizes.batch, inputs, new.inference.declared)
    if isinstance(old, Release):  # its batch was chosen when it was saved
        return old
    shapes = sizes.for_inputs(inputs, old.contract.terms.optional).shapes
    ranks = {name: len(shape) for name, shape in shapes.items()}
    release = release_of(old, options, ranks)
    if batch:
        release = replace(release, independent_along=proven_axes(old.passes.analyses, batch))
    return as_saved(release)
