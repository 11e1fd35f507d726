"""From the errors of some tensors to the place where a run departs for good.

Rounding grows slowly with depth, and a fault is a jump. A jump counts only as far as it lasts:
some path must carry it to the output, with no tensor on the way that agrees again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, sqrt

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.divergence.suspects import Suspects, Weight
from shapeir.commands.verify.recording import Observed
from shapeir.graph import Node

_ROUNDING = {"float16": 5e-4, "bfloat16": 4e-3, "int8": 1e-2, "uint8": 1e-2}
_FLOAT_ROUNDING = 1e-6
JUMP = 6
"""A fault makes the error this many times larger."""

_LASTING_JUMP = 2
_FAINT = 20  # an error of up to this many roundings is blamed only if no other jump is found
_TOTAL = 2.0  # no error says more than this one, that two tensors are unrelated
_MOST_GROWING = 6


@dataclass(frozen=True)
class Step:
    """The error of one tensor."""

    node: Node
    pair: Pair
    twin_node: Node | None  # that of the reference, if it has a graph
    before: float  # the largest error among the nearest earlier tensors that have twins


@dataclass(frozen=True)
class Divergence:
    """Where a run departs from its reference."""

    steps: Sequence[Step]  # of all the tensors with twins that lead to the output, in order
    start: Step | None  # the first that differs for good, or None if the error grows gradually
    nodes: Sequence[Node]  # those that may be at fault, the likeliest first, or where it grows most
    weight: Weight | None = None  # one that differs, and that one of the nodes reads
    submodule: str | None = None  # of a PyTorch reference, which does the work of the nodes
    source: str | None = None  # the line that the reference runs there
    is_from_piece: bool = False  # the nodes differ when they run together, and not one by one


def locate(
    ours: Dataflow,
    theirs: Dataflow,
    pairs: Mapping[Observed, Pair],
    is_one_model: bool = False,
    least_rounding: float = 0.0,
) -> Divergence | None:
    """Return where `ours` departs, or None if the `pairs` show no error that reaches its end.

    Two runs of one model quantise alike, so only their floats round.
    """
    found = follow(ours, theirs, pairs, is_one_model, least_rounding)
    return found if found.nodes else None


def follow(
    ours: Dataflow,
    theirs: Dataflow,
    pairs: Mapping[Observed, Pair],
    is_one_model: bool = False,
    least_rounding: float = 0.0,
) -> Divergence:
    """Return the errors along a run. There are no `nodes` if none of them reaches its end."""
    own = {entry: pair for entry, pair in pairs.items() if not pair.is_borrowed}
    errors = _Errors(ours, own)
    steps = [
        Step(node, own[entry], theirs.node(own[entry].theirs), errors.before[entry])
        for entry in ours.computed
        if entry in own and (node := ours.node(entry))
    ]
    rounding = max(least_rounding, *(_rounding(run, is_one_model) for run in (ours, theirs)))
    if start := errors.start(steps, rounding):
        suspects = Suspects(ours, theirs, pairs, start.pair, max(start.before, rounding))
        return Divergence(steps, start, suspects.nodes, suspects.weight)
    growing = sorted((step for step in steps if errors.growth(step) > 0), key=errors.growth)
    nodes = [*dict.fromkeys(step.node for step in reversed(growing))]
    return Divergence(steps, None, nodes[:_MOST_GROWING])


def _rounding(run: Dataflow, only_floats: bool) -> float:
    """Return the error that one rounding makes, in the coarsest type that a run computes with."""
    inner = (e for e in run.entries if run.operator(e) or run.is_weight(e) or not run.inference)
    names = (
        dtype.name
        for dtype in {entry.dtype for entry in inner}
        if not (only_floats and dtype.kind in "iu")
    )
    return max(map(rounding_of, names), default=_FLOAT_ROUNDING)


def rounding_of(dtype: str) -> float:
    return _ROUNDING.get(dtype, _FLOAT_ROUNDING)


class _Errors:
    """The errors on both sides of each tensor. They pass through the tensors without twins."""

    def __init__(self, run: Dataflow, pairs: Mapping[Observed, Pair]) -> None:
        errors = {entry: min(pair.error, _TOTAL) for entry, pair in pairs.items()}
        # The error that the best path keeps all the way from a tensor to the output.
        self._lasting: dict[Observed, float] = defaultdict(float, dict.fromkeys(run.ends, _TOTAL))
        self._least_after: dict[Observed, float] = defaultdict(lambda: inf)
        for entry in reversed(run.computed):
            self._lasting[entry] = lasting = min(self._lasting[entry], errors.get(entry, inf))
            least = errors.get(entry, self._least_after[entry])
            for operand in run.operands(entry):
                self._lasting[operand] = max(self._lasting[operand], lasting)
                self._least_after[operand] = min(self._least_after[operand], least)
        self.before: dict[Observed, float] = {}
        self._lasting_before: dict[Observed, float] = {}
        for entry in run.computed:
            operands = run.operands(entry)
            earlier = (pairs[o].error if o in pairs else self.before[o] for o in operands)
            self.before[entry] = max(earlier, default=0.0)
            kept = ((self._lasting if o in pairs else self._lasting_before)[o] for o in operands)
            self._lasting_before[entry] = max(kept, default=0.0)

    def growth(self, step: Step) -> float:
        """Return how much of the error that lasts is new in a step."""
        return self._lasting[step.pair.ours] - self._lasting_before[step.pair.ours]

    def start(self, steps: Sequence[Step], rounding: float) -> Step | None:
        """Return the first of the large jumps that last."""
        jumps: list[tuple[Step, float]] = []
        for step in steps:
            entry = step.pair.ours
            before = max(self._lasting_before[entry], rounding)
            jump = self._lasting[entry] / before
            if jump >= _LASTING_JUMP and step.pair.error >= JUMP * before:
                jumps.append((step, jump))
        least = sqrt(max((jump for _, jump in jumps), default=0))
        large = (step for step, jump in jumps if jump >= least)
        return min(large, key=lambda step: self._doubt(step, rounding), default=None)

    def _doubt(self, step: Step, rounding: float) -> tuple[bool, ...]:
        """A mask may be spelled in two ways: then some of its readers agree, or it says little."""
        is_healed = self._least_after[step.pair.ours] * JUMP < self._lasting[step.pair.ours]
        return step.pair.error < _FAINT * rounding, not step.pair.is_telling, is_healed
