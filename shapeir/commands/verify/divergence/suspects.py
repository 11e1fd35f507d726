"""The nodes between the last tensors that agree and the first that differs, by likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, prod

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import relative_error, transpositions
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.recording import Observed
from shapeir.graph import Node
from shapeir.inference.control import closure

_NOISE = 4
"""An error of up to this many times the one before the start is still rounding."""


@dataclass(frozen=True)
class Weight:
    """A weight that differs from the reference's."""

    node: Node  # the one that stores it, or that computes it from what is stored
    reader: Node
    pair: Pair


class Suspects:
    def __init__(
        self,
        ours: Dataflow,
        theirs: Dataflow,
        pairs: Mapping[Observed, Pair],
        start: Pair,
        before: float,
    ) -> None:
        self._ours, self._theirs, self._pairs, self._start = ours, theirs, pairs, start
        self._noise = _NOISE * before
        entries = self._ranked([*self._earlier(), *self._later()])
        self.weight = next(filter(None, map(self._differing_weight, entries)), None)
        nodes = [*filter(None, map(ours.node, entries))]
        first = [self.weight.node, self.weight.reader] if self.weight else []
        self.nodes: Sequence[Node] = [*dict.fromkeys([*first, *nodes])]

    def _earlier(self) -> list[Observed]:
        """Return the start, and what leads to it with no twin to show that it is right."""
        start = self._start

        def unproven(entry: Observed) -> list[Observed]:
            operands = self._ours.operands(entry)
            if entry == start.ours:
                operands = [o for o in operands if not (o in start.shared and self._agrees(o))]
            return [o for o in operands if self._ours.operator(o) and not self._has_twin(o)]

        found = {*closure([start.ours], unproven)}
        return [entry for entry in self._ours.computed if entry in found]

    def _later(self) -> list[Observed]:
        """Return what follows the start and has the same twin, which either may stand for."""
        found = [self._start.ours]
        for entry in self._ours.computed:
            pair, reads = self._pairs.get(entry), self._ours.operands(entry)
            is_rival = pair and pair.is_borrowed and pair.theirs == self._start.theirs
            if is_rival and found[-1] in reads:
                found.append(entry)
        return found[1:]

    def _ranked(self, entries: Sequence[Observed]) -> list[Observed]:
        """Put first what follows the deepest tensor that agrees: there the agreement ends."""
        ours, inside = self._ours, {*entries}
        depths: dict[Observed, int] = {}
        for entry in ours.computed:
            depths[entry] = 1 + max((depths[o] for o in ours.operands(entry)), default=0)
        changing = {entry for entry in entries if not self._agrees(entry)}
        changing = {entry for entry in changing if self._is_from_data(entry)} or changing
        heads: dict[Observed, int] = {}  # the depth of the first suspect on the way to each
        for entry in entries:
            earlier = [heads[o] for o in ours.operands(entry) if o in inside and o in heads]
            if earlier or entry in changing:
                heads[entry] = max(earlier, default=depths[entry])
        return sorted(entries, key=lambda entry: (entry not in changing, -heads.get(entry, 0)))

    def _is_from_data(self, entry: Observed) -> bool:
        inference = self._ours.inference
        return bool(inference and inference.dependence.is_from_data(entry.tensor))

    def _has_twin(self, entry: Observed) -> bool:
        return entry in self._pairs and not self._pairs[entry].is_borrowed

    def _agrees(self, entry: Observed) -> bool:
        pair = self._pairs.get(entry)
        return bool(pair and pair.error <= self._noise and entry != self._start.ours)

    def _differing_weight(self, entry: Observed) -> Weight | None:
        """Return a weight of a node that the reference's node has with other values."""
        ours, theirs, twin = self._ours, self._theirs, self._start.theirs
        reader, other = ours.node(entry), theirs.node(twin)
        if not reader or not other or not ours.weights(entry):
            return None
        is_same_operator = reader.operator == other.operator
        if is_same_operator and (entry != self._start.ours or _set_apart(reader, other)):
            return None
        rivals = theirs.weights(twin)
        pairs = [self._closest(weight, rivals) for weight in ours.weights(entry)]
        worst = max(filter(None, pairs), key=lambda pair: pair.error, default=None)
        if not is_same_operator or not worst or worst.error <= self._noise:
            return None
        node = ours.node(worst.ours)
        return Weight(node, reader, worst) if node else None

    def _closest(self, weight: Observed, rivals: Sequence[Observed]) -> Pair | None:
        array, found = self._ours.recording.array(weight), []
        for rival in (rival for rival in rivals if prod(rival.shape) == array.size):
            expected = self._theirs.recording.array(rival)
            views = [array] if rival.shape == weight.shape else [array, *transpositions(array)]
            error = min((relative_error(view, expected) for view in views), default=inf)
            found.append(Pair(weight, rival, error))
        return min(found, key=lambda pair: pair.error, default=None)


def _set_apart(node: Node, other: Node) -> bool:
    """Return whether two nodes spell out one attribute with different values."""
    ours, theirs = ({value.name: value for value in n.proto.attribute} for n in (node, other))
    return any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys())
