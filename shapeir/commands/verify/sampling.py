"""The sizes at which two runs are compared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import isqrt

import numpy as np

from shapeir.analysis.contract import Sampler, Terms
from shapeir.analysis.contract.samples import MAX_EDGED_DIMS, Sample, SampleKind
from shapeir.analysis.masks import find_masks
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.masks import spans
from shapeir.commands.verify.trials import Planner, Trial, axis_key
from shapeir.dims import Symbol, symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.graph import Graph
from shapeir.tensor import DType, TensorShape

_LARGEST_CONSTANT = 1 << 17
"""A larger number is taken to mean "to the end", and not a size."""

_LEAST_CONSTANT = 32
"""Sizes pass this in any case, as a function's constants cannot be seen."""

_MANY_PARTS = 9

_ROOM = 7
"""The other dims are at least this large in one trial, so that rows can differ in their padding."""


_MAX_TURNING_BYTES = 1 << 28
"""What all tensors together may take at a size that is tried only for a cast or a comparison."""

_MAX_TURNING_POINTS = 24
_MAX_AXES_APART = 4

_EXACT_UP_TO = {DType.FLOAT: 1 << 24, DType.FLOAT16: 1 << 11, DType.BFLOAT16: 1 << 8}
_COMPARISONS = frozenset({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"})

_EMPTY = "empty inputs"
_APART = "different sizes for dims of one name"
_BELOW_ONE = "sizes and positions of 0 or less"


def reference_trials(inference: Inference, other: Inference | None = None) -> list[Trial]:
    """Return the sizes at which a model is most likely to differ from a reference.

    These are its small sizes and edges, those of `other`, large ones, and then unusual ones.
    """
    planner, models = Planner(inference), [inference, other] if other else [inference]
    largest = max(chain([_LEAST_CONSTANT], *(_constants(model.graph) for model in models)))
    own = planner.sampler.inside()
    theirs = [*_samples_of(Planner(other), planner)] if other else []
    found = [sample.sizes for sample in (*own, *theirs)]
    # While one dim moves, the others stay where both models run, as one may have a static batch.
    shared = [s for s in theirs if s.kind is SampleKind.SMALL and planner.terms.admits(s.sizes)]
    small = [s.sizes for s in shared or own if s.kind is SampleKind.SMALL]
    unusual: list[Trial] = []
    if small:
        base = small[len(small) // 2]
        axes = _axes(planner.terms)
        names = [dim.name for dim in planner.terms.domains if dim in axes]
        found += planner.sampler.climbing(base, names, 2 * largest + 3, planner.excess)
        found += _turning(planner, base, models)
        unusual += _unusual(inference, planner.sampler, base)
    if small and (totals := _mask_totals(inference, planner.terms, small[-1])):
        found = [*filter(planner.terms.admits, (_tied(sizes, totals) for sizes in found))]
        small = [_tied(sizes, totals) for sizes in small]
        unusual = [replace(trial, sizes=_tied(trial.sizes, totals)) for trial in unusual]
    distinct = {frozenset(sizes.items()): sizes for sizes in found}.values()
    fitting = (s for at, s in enumerate(distinct) if not planner.excess(s, is_least=at == 0))
    trials = [Trial(SampleKind.SMALL, sizes, is_thorough=sizes in small[-2:]) for sizes in fitting]
    return trials + [trial for trial in unusual if not planner.excess(trial.sizes)]


def _mask_totals(
    inference: Inference, terms: Terms, sizes: Mapping[str, int]
) -> dict[str, list[str]]:
    """Return the dim of each mask that spans a cache and the new tokens, with their two dims.

    A graph may also run with a mask of another length, but its results then mean nothing.
    """
    totals = {}
    for mask in find_masks(inference):
        if isinstance(mask.dim, Symbol) and len(lengths := spans(inference, mask)) == 1:
            parts = [dim.name for dim in symbols_of(*lengths)]
            tie = {mask.dim.name: parts}
            if sizes.keys() >= {*tie, *parts} and terms.admits(_tied(sizes, tie)):
                totals.update(tie)
    return totals


def _tied(sizes: Mapping[str, int], totals: Mapping[str, Sequence[str]]) -> dict[str, int]:
    return {**sizes, **{dim: sum(sizes[name] for name in parts) for dim, parts in totals.items()}}


def batch_trials(planner: Planner, dim: str, tied: Sequence[str], step: int) -> Iterator[Trial]:
    """Yield batches of two and of three parts, each of `step` rows."""
    small = planner.sampler.small
    if not small or dim not in planner.terms.symbols:
        return
    roomy = {name: max(size, _ROOM) for name, size in small[-1].items()}
    for parts, near in ((2, small[len(small) // 2]), (3, roomy)):
        sizes = planner.sampler.near({**near, **dict.fromkeys((dim, *tied), parts * step)})
        if not sizes or sizes[dim] <= step or sizes[dim] % step:
            continue
        are_equal = all(sizes.get(name, sizes[dim]) == sizes[dim] for name in tied)
        if are_equal and not planner.excess(sizes, is_least=parts == 2):
            yield Trial(SampleKind.SMALL, sizes, is_thorough=True)


def new_batch_trials(inference: Inference, dim: str, step: int) -> list[Trial]:
    """Return batches of whole parts: small ones, a large one, and two parts at other sizes."""
    planner = Planner(inference)
    trials = [*batch_trials(planner, dim, (), step)]
    if not trials:
        return []
    base = trials[0].sizes
    for parts in (1, _MANY_PARTS):
        sizes = planner.sampler.near(base, {dim: parts * step})
        if sizes and not planner.excess(sizes):
            trials.append(Trial(SampleKind.SMALL, sizes))
    two_parts = {**inference.sizes.dims, dim: IntegerSet(base[dim], base[dim])}
    for trial in reference_trials(inference.replay(replace(inference.sizes, dims=two_parts))):
        sizes = {**trial.sizes, dim: base[dim]}
        if all(sizes != known.sizes for known in trials):
            trials.append(replace(trial, sizes=sizes, is_thorough=False))
    return trials


def new_length_trials(planner: Planner, old: Mapping[str, int]) -> list[Trial]:
    """Return sizes at which some dims have left their `old` ones: near, far, and at the edges."""
    sampler, dims = planner.sampler, planner.terms.symbols
    free = {name: size for name, size in old.items() if name in dims}
    wishes = [{name: 2 * size + 1 for name, size in free.items()}]
    # One at a time, as a height that is mistaken for the width only shows where they differ.
    for name, size in free.items():
        wishes += ({**free, name: other} for other in (size // 2, size + 1, size * 3 // 2))
    base = sampler.small[len(sampler.small) // 2]
    found = [sample.sizes for sample in sampler.inside()]
    found += filter(None, (sampler.near({**base, **wish}) for wish in wishes))
    by_lengths = {tuple(sizes.get(name) for name in old): sizes for sizes in reversed(found)}
    ordered = (by_lengths[lengths] for lengths in sorted(by_lengths))
    return [Trial(SampleKind.SMALL, sizes) for sizes in ordered if not planner.excess(sizes)]


def _unusual(inference: Inference, sampler: Sampler, base: Mapping[str, int]) -> Iterator[Trial]:
    """Yield sizes that a runtime takes, though the contract assumes that they do not occur."""
    terms, axes = sampler.terms, _axes(sampler.terms)
    free = (dim for dim in terms.domains if dim.name not in (*inference.given, *terms.ties))
    for dim in islice(free, MAX_EDGED_DIMS):
        if dim not in axes:  # the value of a small input
            for sizes in filter(None, (sampler.near(base, {dim.name: n}) for n in (0, -1, -2))):
                yield Trial(SampleKind.SMALL, sizes, unusual=_BELOW_ONE)
            continue
        if 0 not in terms.domains[dim]:
            relaxed = replace(terms, domains={**terms.domains, dim: IntegerSet(0, 0)})
            empty = Sampler(relaxed).near(base, {dim.name: 0}) or {**base, dim.name: 0}
            yield Trial(SampleKind.SMALL, empty, unusual=_EMPTY)
        size, keys = base[dim.name], axes[dim]
        for key in keys[:_MAX_AXES_APART] if len(keys) > 1 else ():
            for apart in sorted({1, 2 * size + 1} - {size}):  # a 1 broadcasts
                yield Trial(SampleKind.SMALL, {**base, key: apart}, unusual=_APART)


def _axes(terms: Terms) -> dict[Symbol, list[str]]:
    """Return the axes of the inputs that have each dim."""
    found: dict[Symbol, list[str]] = {}
    for name, kind in terms.inputs.items():
        for axis, dim in enumerate(kind if isinstance(kind, TensorShape) and kind.has_rank else ()):
            if isinstance(dim, Symbol):
                found.setdefault(dim, []).append(axis_key(name, axis))
    return found


def _turning(
    planner: Planner, base: Mapping[str, int], models: Sequence[Inference]
) -> Iterator[dict[str, int]]:
    """Yield sizes at which a test of a size turns, or a size outgrows the type that holds it."""
    points = dict.fromkeys(point for model in models for point in _turning_points(model))
    known = ((name, size) for name, size in points if name in planner.terms.symbols)
    for name, size in islice(known, _MAX_TURNING_POINTS):
        if planner.tensor_bytes({**base, name: size})[1] <= _MAX_TURNING_BYTES:
            sizes = planner.sampler.near(base, {name: size})
            if sizes and size > 0 and planner.tensor_bytes(sizes)[1] <= _MAX_TURNING_BYTES:
                yield sizes


def _turning_points(inference: Inference) -> Iterator[tuple[str, int]]:
    for node in inference.graph.operators():
        if node.op_type not in ("Cast", "CastLike", *_COMPARISONS) or not node.outputs:
            continue
        spans = filter(None, (inference.value(name).span for name in node.inputs))
        ends = [span.high for span in spans]
        if node.op_type in _COMPARISONS:
            sizes = [end + step for end in ends if isinstance(end, int) for step in (0, 1, -1)]
        else:
            sizes = _outgrowing(inference.value(node.outputs[0]).shape.dtype)
        for name in sorted(dim.name for dim in symbols_of(*ends)):
            yield from ((name, size) for size in sizes)


def _outgrowing(dtype: DType) -> list[int]:
    """Return the least size whose square a type cannot hold, and the least that it cannot hold."""
    most = dtype.limits[1] if dtype.is_integer and dtype.bits < 64 else _EXACT_UP_TO.get(dtype)
    return [isqrt(most) + 1, most + 1] if most else []


def _samples_of(other: Planner, planner: Planner) -> Iterator[Sample]:
    """Yield those sizes of `other` that the inputs of `planner` can have, in the latter's dims."""
    terms = planner.terms
    shapes = {
        name: kind
        for name, kind in other.terms.inputs.items()
        if name in terms.inputs and isinstance(kind, TensorShape) and kind.has_rank
    }
    for sample in other.sampler.inside():
        at_sizes = Substitution.of(sample.sizes)
        numbers = {
            name: [size for size in map(at_sizes, kind) if isinstance(size, int)]
            for name, kind in shapes.items()
        }
        sizes = terms.bind(numbers)
        if sizes is not None and terms.within_domains(sizes):
            clause = terms.broken_by(sizes)
            if not (clause and clause.is_given):
                yield Sample(sample.kind, planner.completed(sizes))


def _constants(graph: Graph) -> Iterator[int]:
    """Yield the largest number of each constant that may be the size of an example."""
    for node in graph.operators():
        values = [graph.small_constant(name) for name in node.inputs if name]
        values += (np.array(v) for v in node.attributes.values() if _is_integers(v))
        for array in values:
            # Narrower integers are quantised weights.
            if array is not None and array.dtype.kind in "iu" and array.itemsize >= 4:
                sizes = np.abs(array.astype(np.float64))
                yield int(sizes.max(initial=0, where=sizes <= _LARGEST_CONSTANT))


def _is_integers(value: object) -> bool:
    items = value if isinstance(value, tuple) else (value,)
    return all(isinstance(item, int) for item in items)
