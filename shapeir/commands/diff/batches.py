"""Whether a new model still keeps apart the rows that the old one kept apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from shapeir.analysis.batch import Batch, batch
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes.batch import given_axes, input_axes
from shapeir.commands.diff.callers import Callers
from shapeir.commands.diff.release import Release
from shapeir.dims import le
from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.findings.releases import INDEPENDENCE_LOST, UNDECIDED_CHANGE
from shapeir.tensor import Type


def proven_axes(analyses: Analyses, given: Sequence[str] = ()) -> list[tuple[str, int]]:
    """Return the input axes that hold the batch, if its rows are proven independent."""
    found = _judged(analyses, given) if given else analyses.get(batch)
    return [*found.axes] if found.independent and not found.is_one else []


def spelt_for(given: Sequence[str], old: Mapping[str, Type], new: Mapping[str, Type]) -> list[str]:
    """Return `--batch` as it applies to the old model. A dim may go by its name in either one."""
    try:
        axes = given_axes(given, old)
    except OptionError:
        axes = given_axes(given, new)
    return [f"{found.input}:{found.axis}" for found in axes if found.input in old]


def batch_changes(old: Release, new: Analyses) -> Iterator[Finding]:
    """Yield a finding if callers could rely on independent rows, and no longer can."""
    before, after = (
        {(found.input, found.axis): found.dim for found in input_axes(inputs)}
        for inputs in (old.terms.inputs, new.inference.declared)
    )
    axes = [axis for axis in old.independent_along if axis in before and axis in after]
    if not axes or isinstance(after[axes[0]], int):  # other findings report such a change
        return
    if (size := before[axes[0]]) is None or Callers(old.terms).proves(le(size, 1)):
        return
    found = _judged(new, [f"{name}:{axis}" for name, axis in axes])
    if found.independent is False:
        yield INDEPENDENCE_LOST.at(
            found.node,
            f"the rows of a batch were independent, and now {found.reason}",
            help="`shapeir check` on the new model shows how the batch gets to this node",
        )
    elif found.independent is None and found.node:  # without one, sizes that worked now fail
        message = f"the rows of a batch were proven independent, and now are not: {found.reason}"
        yield UNDECIDED_CHANGE.at(found.node, message)


def _judged(analyses: Analyses, given: Sequence[str]) -> Batch:
    inference = analyses.inference
    if given_axes(given, inference.declared) == inference.batch_axes:
        return analyses.get(batch)
    return analyses.at(replace(analyses.sizes, batch=(*given,))).get(batch)
