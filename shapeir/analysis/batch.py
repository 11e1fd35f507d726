"""Whether a batch gives what its rows give one at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from shapeir.analysis.contract.ties import definitions
from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import value_ranges
from shapeir.analysis.rows import follow_rows
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.analysis.shapes.batch import InputAxis, guessed_axis, input_axes
from shapeir.analysis.shapes.ties import known_name
from shapeir.dims import Dim, Origin, Symbol, eq, ge, symbol, symbols_in
from shapeir.dims.conditions import comparisons
from shapeir.dims.printing import display_dim
from shapeir.dims.substitution import Substitution
from shapeir.findings import Severity
from shapeir.tensor import TensorShape

HAS_ERRORS = "the model has errors"


class Waypoint(NamedTuple):
    """A tensor that holds the batch on one axis."""

    tensor: str
    axis: int
    size: str  # of that axis, which is more than the batch after a merge


@dataclass(frozen=True)
class Batch:
    """Which dim is the batch, and whether its rows are independent. It pickles."""

    dim: str | None = None  # None if there is no batch, or it has a fixed size
    independent: bool | None = None  # True is a proof, and None means undecided
    reason: str | None = None  # how the rows mix, or what is in the way
    node: str | None = None  # the key of the node where that is
    path: tuple[Waypoint, ...] = field(default=(), repr=False)  # from an input to that node
    axes: tuple[tuple[str, int], ...] = field(default=(), repr=False)  # each an input and an axis
    tied: tuple[str, ...] = field(default=(), repr=False)  # other dims taken to be the batch
    is_given: bool = field(default=False, repr=False)  # whether the user named it
    is_one: bool = field(default=False, repr=False)  # whether the user pinned it to 1


def batch(analyses: Analyses) -> Batch:
    """Find the batch, and follow its rows through the graph at every size of it that works."""
    inference = analyses.inference
    axes = _batch_axes(inference)
    if not axes:
        return Batch(reason="no dim is known to be the batch; name one with --batch")
    names = [*dict.fromkeys(axis.dim.name for axis in axes if isinstance(axis.dim, Symbol))]
    places = tuple((axis.input, axis.axis) for axis in axes)
    found = Batch(next(iter(names), None), axes=places, is_given=bool(inference.sizes.batch))
    if reason := next(filter(None, map(_not_dynamic, axes)), None):
        return replace(found, reason=reason)
    if inference.fails or any(f.severity is Severity.ERROR for f in inference.graph.findings):
        return replace(found, reason=HAS_ERRORS)
    name = names[0]
    free, tied = _with_free_batch(inference, names)
    found = replace(found, tied=tied, is_one=inference.dims[name] == 1)
    if reason := _not_free(free, name):
        return replace(found, reason=reason)
    dim = free.dims[name]
    assert isinstance(dim, Symbol)
    ranges = (analyses if free is inference else Analyses.of(free)).get(value_ranges)
    verdict = follow_rows(free, dim, ranges.of)
    if verdict.independent:
        return replace(found, independent=True)
    node = verdict.node
    return replace(
        found,
        independent=verdict.independent,
        reason=f"{node.op_type} {verdict.reason}" if node else verdict.reason,
        node=node.key if node else None,
        path=tuple(_waypoint(free, tensor, axis) for tensor, axis in verdict.path),
    )


def few_sizes(inference: Inference, dim: Symbol) -> list[int]:
    """Return the sizes of a dim that only looks dynamic, and none for one that is."""
    sizes = [size for size in islice(inference.facts.values_of(dim), 4) if size]
    # A 1 beside one larger size runs only because it broadcasts.
    return sizes if len(sizes) == 1 or (len(sizes) == 2 and sizes[0] == 1) else []


def _batch_axes(inference: Inference) -> Sequence[InputAxis]:
    """Return the axes of the batch. Given sizes may hide from the outputs that they have it."""
    if inference.batch_axes or not (inference.given or inference.ties):
        return inference.batch_axes
    guess = guessed_axis(inference.graph, inference.declared, lambda: _loose(inference).outputs())
    return [guess] if guess else []


def _not_dynamic(axis: InputAxis) -> str | None:
    if axis.dim is None:
        return f"input '{axis.input}' declares no rank; give it one with --shape"
    if not isinstance(axis.dim, Symbol):
        return f"axis {axis.axis} of input '{axis.input}' is fixed at {axis.dim}"
    return None


def _not_free(inference: Inference, name: str) -> str | None:
    """Return why a batch cannot be compared with its single rows, if it cannot."""
    dim, facts = inference.dims[name], inference.facts
    if inference.fails:
        return "the model does not work if its inputs have the same batch size"
    if not isinstance(dim, Symbol):
        return "a value that was given fixes the size of the batch"
    if (sizes := few_sizes(inference, dim)) and sizes != [1, 2]:
        return f"the model works only with a batch of {' or '.join(map(str, sizes))}"
    if facts.given(eq(dim, 1)) is None:
        return "the model does not work with a batch of 1"
    if facts.given(ge(dim, 2)) is None:
        return "the model works only with a batch of 1"
    return None


def _with_free_batch(
    inference: Inference, names: Sequence[str]
) -> tuple[Inference, tuple[str, ...]]:
    """Return the shapes with the batch at any size, and the dims that were tied to it for that."""
    name = names[0]
    is_limited = any(dim in inference.given or dim in inference.ties for dim in names)
    if inference.given and not is_limited:  # a size that was given for another dim may fix it
        is_limited = _not_free(inference, name) is not None
    loose = _loose(inference) if is_limited else inference
    # A size of 1 that the user gives beside a larger batch is meant to broadcast.
    ones = [] if inference.dims[name] == 1 else [n for n, d in inference.dims.items() if d == 1]
    tied = (*names[1:], *_companions(loose, names, ones))
    if not (is_limited or tied):
        return inference, ()
    ties = dict.fromkeys(tied, symbol(name, 0))
    freed = _without(inference, {name, *tied})
    sizes = replace(freed, ties={**freed.ties, **ties})
    free = loose if sizes == loose.sizes else inference.replay(sizes)
    if is_limited and _not_free(free, name):  # the sizes of other dims may decide the batch
        free = loose.replay(replace(loose.sizes, ties=ties)) if ties else loose
    return free, tied


def _loose(inference: Inference) -> Inference:
    return inference.replay(_without(inference, inference.dims))


def _without(inference: Inference, names: Collection[str]) -> Sizes:
    """Return the given sizes less those of some dims. A rank that was given stays."""
    sizes, dims = inference.sizes, inference.dims
    freed = {
        (found.input, found.axis)
        for found in input_axes(inference.declared)
        if isinstance(found.dim, Symbol) and found.dim.name in names
    }
    return replace(
        sizes,
        shapes={
            name: tuple(None if (name, axis) in freed else size for axis, size in enumerate(shape))
            for name, shape in sizes.shapes.items()
        },
        dims={dim: size for dim, size in sizes.dims.items() if known_name(dim, dims) not in names},
        ties={dim: tie for dim, tie in sizes.ties.items() if known_name(dim, dims) not in names},
    )


def _companions(
    inference: Inference, names: Sequence[str], excluded: Collection[str]
) -> Iterator[str]:
    """Yield the dims of other inputs that an equation or a broadcast matches with the batch."""
    holders: dict[str, set[str]] = {}
    for found in input_axes(inference.declared):
        if isinstance(found.dim, Symbol):
            holders.setdefault(found.dim.name, set()).add(found.input)
    batched = {holder for name in names for holder in holders[name]}
    dim = inference.dims[names[0]]
    same: dict[str, Dim] = dict.fromkeys(names, dim)
    count = 0
    while count < len(same):  # a dim may meet the batch through one that is found later
        count = len(same)
        open_ = {name for name in holders if batched.isdisjoint(holders[name])} - {*excluded}
        for requirement in inference.requirements if open_ else ():
            used = {unknown.name for unknown in symbols_in(requirement.condition)}
            if used.isdisjoint(same) or used.isdisjoint(open_):
                continue
            for test in comparisons(Substitution.of(same).condition(requirement.condition)):
                for other, formula in definitions(test):
                    is_open = other.origin is Origin.INPUT and other.name in open_
                    if formula is dim and is_open and batched.isdisjoint(holders[other.name]):
                        same[other.name] = dim
                        batched |= holders[other.name]
                        yield other.name


def _waypoint(inference: Inference, tensor: str, axis: int) -> Waypoint:
    kind = inference.final_type(tensor)
    if isinstance(kind, TensorShape) and kind.has_rank and axis < kind.rank:
        return Waypoint(tensor, axis, display_dim(kind[axis]))
    return Waypoint(tensor, axis, "?")
