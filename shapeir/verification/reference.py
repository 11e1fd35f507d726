"""Comparing a model with another model or with a function, at sizes where tracing goes wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from shapeir.analysis.contract.samples import MAX_EDGED_DIMS, Place, Sample
from shapeir.analysis.contract.search import example
from shapeir.analysis.shapes import Inference
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.graph import Graph
from shapeir.tensor import TensorShape
from shapeir.verification.agreement import Agreement, compare
from shapeir.verification.real_inputs import numpy_dtype
from shapeir.verification.runtime import new_runtime
from shapeir.verification.sessions import Run, RunError, Tensors, model_run
from shapeir.verification.tolerance import Tolerance
from shapeir.verification.trials import Planner, Track, Trial, quietly
from shapeir.wording import listed

_LARGEST_CONSTANT = 1 << 17
"""A larger number is taken to mean "to the end", and not a size."""

_LEAST_CONSTANT = 32
"""Sizes pass this in any case, as a function's constants cannot be seen."""

_STRIDE = 4
_ALL_AT_ONCE = 37


def compare_models(
    inference: Inference,
    run: Run,
    other: Inference,
    tolerance: Tolerance,
    given: Sequence[Trial] = (),
    track: Track = quietly,
) -> Agreement:
    """Compare a model with `other`, on the `given` trials or else at sizes from both contracts.

    Raises `ShapeirError` if `other` does not load, or needs an input that the model does not have.
    """
    needed = (node.outputs[0] for node in other.graph.inputs if node not in other.graph.stored)
    if missing := [f"'{name}'" for name in needed if name not in inference.declared]:
        raise OptionError(f"the reference needs {listed(missing)}, which the model does not take")
    ours, theirs = inference.graph.main.outputs, other.graph.main.outputs
    by_position = len(ours) == len(theirs) and not {*ours} & {*theirs}
    names = dict(zip(theirs, ours if by_position else theirs))
    with new_runtime() as runtime:
        try:
            run_other = model_run(runtime, other.graph)
        except RunError as error:
            raise RunError(f"the reference does not load: {error}") from None

        def reference(feeds: Tensors) -> Tensors:
            outputs = run_other(_converted(feeds, other))
            return {names[name]: value for name, value in outputs.items()}

        trials = given or _trials(inference, other)
        return compare_runs(inference, run, reference, tolerance.following(other), trials, track)


def compare_runs(
    inference: Inference,
    run: Run,
    reference: Run,
    tolerance: Tolerance,
    given: Sequence[Trial] = (),
    track: Track = quietly,
) -> Agreement:
    """Compare a model with any `reference`, on the `given` trials or else at sizes of its own."""
    difference = tolerance.following(inference).difference
    trials = track(given or _trials(inference), "reference")
    return compare(inference, run, reference, trials, lambda _, a, b: difference(a, b))


def _converted(feeds: Tensors, other: Inference) -> Tensors:
    """Return the feeds that `other` takes, in its own dtypes."""
    converted = {name: value for name, value in feeds.items() if name in other.declared}
    for name, value in converted.items():
        kind = other.declared[name]
        if isinstance(value, np.ndarray) and isinstance(kind, TensorShape) and kind.dtype:
            try:
                converted[name] = value.astype(numpy_dtype(kind.dtype), copy=False)
            except ValueError:
                raise RunError(f"it takes '{name}' as {kind.dtype}") from None
    return converted


def _trials(inference: Inference, other: Inference | None = None) -> list[Trial]:
    """Return the model's small sizes and edges, sizes around the constants, and `other`'s sizes."""
    planner, models = Planner(inference), [inference, other] if other else [inference]
    largest = max(chain([_LEAST_CONSTANT], *(_constants(model.graph) for model in models)))
    own = planner.sampler.inside()
    theirs = [*_samples_of(Planner(other), planner)] if other else []
    found = [sample.sizes for sample in (*own, *theirs)]
    # While one dim climbs, the others stay where both models run, as one may have a static batch.
    shared = [s for s in theirs if s.place is Place.SMALL and planner.terms.admits(s.sizes)]
    if small := shared or [sample for sample in own if sample.place is Place.SMALL]:
        found += _spread(planner, small[len(small) // 2].sizes, 2 * largest + 3)
    distinct = {frozenset(sizes.items()): sizes for sizes in found}.values()
    fitting = (s for at, s in enumerate(distinct) if not planner.excess(s, is_least=at == 0))
    return [Trial(Place.SMALL, sizes) for sizes in fitting]


def _samples_of(other: Planner, planner: Planner) -> Iterator[Sample]:
    """Yield those sizes of `other` that the inputs of `planner` can have, in the latter's dims."""
    terms = planner.terms
    shapes = {
        name: kind
        for name, kind in other.terms.inputs.items()
        if name in terms.inputs and isinstance(kind, TensorShape) and kind.has_rank
    }
    usual = example(terms, {}) or {}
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
                yield Sample(sample.place, {**(example(terms, sizes) or usual), **sizes})


def _spread(planner: Planner, base: Mapping[str, int], top: int) -> Iterator[dict[str, int]]:
    """Yield sizes in which one dim at a time climbs to `top`, or as far as memory allows."""
    terms = planner.terms
    shapes = (k for k in terms.inputs.values() if isinstance(k, TensorShape) and k.has_rank)
    axes = {dim for shape in shapes for dim in shape}
    names = [dim.name for dim in terms.domains if dim in axes]
    wishes = [{**base, **dict.fromkeys(names[1:], _ALL_AT_ONCE)}]
    for name in names[:MAX_EDGED_DIMS]:
        size = top
        while size > 1 and planner.excess(terms.tied({**base, name: size}), is_least=False):
            size = size * 3 // 4
        ladder = (size // _STRIDE**power for power in reversed(range(size.bit_length())))
        wishes += ({**base, name: rung} for rung in ladder if rung > base[name])
    yield from filter(None, (example(terms, {}, near) for near in wishes))


def _constants(graph: Graph) -> Iterator[int]:
    """Yield the numbers in a model that may be the size of an example."""
    for node in graph.operators():
        values = [graph.small_constant(name) for name in node.inputs if name]
        values += (np.array(v) for v in node.attributes.values() if _is_integers(v))
        for array in values:
            if array is not None and array.dtype.kind in "iu":
                sizes = map(abs, array.ravel().tolist())
                yield from (size for size in sizes if size <= _LARGEST_CONSTANT)


def _is_integers(value: object) -> bool:
    items = value if isinstance(value, tuple) else (value,)
    return all(isinstance(item, int) for item in items)
