"""Settling given ranges size by size, where the formulas of a partial contract do not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from shapeir.analysis.contract import ranges
from shapeir.analysis.contract.samples import Sampler
from shapeir.analysis.contract.search import GaveUpError
from shapeir.analysis.contract.terms import Terms
from shapeir.analysis.shapes import Inference
from shapeir.dims import Origin, origin_of, symbols_in
from shapeir.tensor import TensorShape

_MAX_REPLAYED_NODES = 1 << 19
"""How many nodes may be replayed in all."""

_MAX_SAMPLES = 32

Replay = Callable[[Mapping[str, int]], Inference]


@dataclass(frozen=True)
class Doubt:
    """What a node needs, and is not known to get."""

    node: str
    need: str


@dataclass(frozen=True)
class Outcome:
    """Sizes that fail, or else a doubt that the ranges rest on, or neither if they pass."""

    failing: Mapping[str, int] | None = None
    doubt: Doubt | None = None
    is_too_wide: bool = False  # whether narrower ranges could settle the doubt


def try_each(inference: Inference, terms: Terms, asked: ranges.Ranges, replay: Replay) -> Outcome:
    """Replay the rules at each of the `asked` sizes, or at a sample if there are too many.

    The ranges rest on a doubt that names one of their dims or an unknown size, or that some
    sizes settle. One that is about data alone, and the same at all sizes, does not count.
    """
    doubts = dict(_doubts(inference, asked))
    resting = {doubt for doubt, rests in doubts.items() if rests}
    left: set[Doubt] = set()
    most = max(2, _MAX_REPLAYED_NODES // (len(inference.graph) + 100))
    is_too_wide = False
    try:
        for sizes in ranges.combinations(asked, most, _MAX_SAMPLES):
            if clause := terms.broken_by(sizes):
                if clause.is_given:
                    continue
                return Outcome(failing=sizes)
            runs = (replay(sizes | others) for others in Sampler(terms).completions(sizes))
            replayed = next((run for run in runs if not run.fails), None)
            if replayed is None:
                if (replayed := replay(sizes)).errors:
                    return Outcome(failing=sizes)
                resting.update(doubts)  # what was tried for the other dims has failed
            still = {doubt for doubt, _ in _doubts(replayed, asked)}
            resting.update(doubts.keys() - still)
            left.update(still)
    except GaveUpError:
        is_too_wide = True
    open_ = (doubt for doubt in doubts if doubt in resting and (is_too_wide or doubt in left))
    doubt = next(open_, None)
    return Outcome(doubt=doubt, is_too_wide=is_too_wide and doubt not in left)


def _doubts(inference: Inference, asked: ranges.Ranges) -> Iterator[tuple[Doubt, bool]]:
    """Yield each doubt, and whether it is plain that the `asked` sizes bear on it."""
    for requirement in inference.requirements:
        symbols = symbols_in(requirement.holds)
        if (origin := origin_of(*symbols)) > Origin.VALUE:
            rests = origin is Origin.UNKNOWN or not symbols.isdisjoint(asked)
            yield Doubt(requirement.node.key, requirement.need), rests
    if inference.is_lossy:
        for node in inference.graph.operators():
            kinds = (inference.value(name).type for name in node.inputs if name)
            is_blind = any(isinstance(kind, TensorShape) and not kind.has_rank for kind in kinds)
            if is_blind and inference.runs(node):
                yield Doubt(node.key, "valid inputs"), False
