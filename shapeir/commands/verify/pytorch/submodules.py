"""From the node at which a model departs to the call that the module makes in its place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from math import inf, prod

import numpy as np

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import Array, relative_error, transpositions
from shapeir.commands.verify.divergence.locating import Divergence
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.divergence.suspects import Weight
from shapeir.commands.verify.pytorch.watching import ModuleFlow
from shapeir.commands.verify.recording import Observed
from shapeir.graph.provenance import source_in
from shapeir.inference.control import closure

_NOISE = 4  # an error of up to this many times the one before the start is rounding
_UNRELATED = 0.7


def in_submodule(
    divergence: Divergence,
    ours: Dataflow,
    theirs: ModuleFlow,
    pairs: Mapping[Observed, Pair],
    least: float,
) -> Divergence:
    """Add the submodule, its line, and a weight that differs. An error below `least` is none."""
    if not (start := divergence.start):
        return divergence
    noise = max(_NOISE * start.before, least)
    right = {pair.theirs for pair in pairs.values() if pair.error <= noise}
    end = start.pair.theirs
    if not (entry := _first_wrong(theirs, end, right)):
        return divergence
    call, nodes, steps = theirs.calls[entry], divergence.nodes, divergence.steps
    suspects = {made: node for made in ours.computed if (node := ours.node(made)) and node in nodes}
    # Far from the fault, unrelated tensors may have been paired.
    if entry != end or _UNRELATED < start.pair.error < inf:
        alike = [_pair(ours, made, theirs, entry) for made in suspects if made.shape == entry.shape]
        if closest := min(alike, key=lambda pair: min(pair.error, _UNRELATED), default=None):
            nearer = replace(start, node=suspects[closest.ours], pair=closest)
            start, steps = nearer, [nearer if step is start else step for step in steps]
    if weight := next(_differing_weights(ours, suspects.keys(), theirs, entry, end, noise), None):
        nodes = [*dict.fromkeys([weight.node, weight.reader, *nodes])][: max(2, len(nodes))]
    source = source_in(call.frames, call.submodule)
    return Divergence(steps, start, nodes, weight, call.submodule, source)


def _first_wrong(flow: ModuleFlow, twin: Observed, right: set[Observed]) -> Observed | None:
    """Return the last call on the way to `twin` that reads only what the model has too."""

    def values(entry: Observed) -> Array:
        return np.sort(flow.recording.array(entry), axis=None)

    def is_right(entry: Observed) -> bool:
        """The model need not have each view and each copy of a tensor."""
        if entry in right or entry not in flow.calls:
            return True
        sources = (o for o in flow.operands(entry)[:1] if prod(o.shape) == prod(entry.shape))
        return any(np.array_equal(values(o), values(entry)) and is_right(o) for o in sources)

    wrong = {*closure([twin], lambda made: [o for o in flow.operands(made) if not is_right(o)])}
    firsts = [e for e in flow.calls if e in wrong and wrong.isdisjoint(flow.operands(e))]
    return firsts[-1] if firsts else None


def _differing_weights(
    ours: Dataflow,
    suspects: Set[Observed],
    theirs: ModuleFlow,
    entry: Observed,
    end: Observed,
    noise: float,
) -> Iterator[Weight]:
    """Yield the weights that stand for those of a call, and equal no other up to `end`."""
    calls = (theirs.calls[made] for made in (entry, *_readers(theirs, entry)))
    if any(call.operator == "batch_norm" for call in calls):  # exporters fold it into the weights
        return
    # A bias is added by the node after a MatMul.
    near = [e for e in ours.computed if e in suspects or not suspects.isdisjoint(ours.operands(e))]
    readers = {w: made for made in near for w in ours.weights(made) if w.dtype.kind not in "iu"}
    order = theirs.computed
    region = [*order[order.index(entry) : order.index(end) + 1], *_readers(theirs, end)]
    stored = [weight for made in region for weight in theirs.weights(made)]
    for twin in theirs.weights(entry):
        alike = [_pair(ours, w, theirs, twin) for w in readers if _fits(w, twin)]
        if any(pair.error <= noise for pair in alike):
            continue
        for pair in alike:
            others = (_pair(ours, pair.ours, theirs, w) for w in stored if _fits(w, twin))
            node, reader = ours.node(pair.ours), ours.node(readers[pair.ours])
            if node and reader and all(other.error > noise for other in others):
                yield Weight(node, reader, pair)


def _readers(flow: ModuleFlow, entry: Observed) -> list[Observed]:
    return [made for made, call in flow.calls.items() if entry in call.reads]


def _fits(weight: Observed, twin: Observed) -> bool:
    return sorted(weight.shape) == sorted(twin.shape)


def _pair(ours: Dataflow, entry: Observed, theirs: Dataflow, twin: Observed) -> Pair:
    actual, expected = ours.recording.array(entry), theirs.recording.array(twin)
    views = [actual, *(transpositions(actual) if theirs.is_weight(twin) else ())]
    return Pair(entry, twin, min(relative_error(view, expected) for view in views))
