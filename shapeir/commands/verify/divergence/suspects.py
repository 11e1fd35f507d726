"""The nodes between the last tensors that agree and the first that differs, by likelihood."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from math import prod

from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.distance import (
    equal_in_a_range,
    long_axes,
    relative_error,
    sketch,
    transpositions,
)
from shapeir.commands.verify.divergence.pairing import Pair
from shapeir.commands.verify.recording import Observed
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.control import closure

_MOVES = Trait.COPIES | Trait.VIEW
_NOISE = 4
"""An error of up to this many times the one before the start is still rounding."""


@dataclass(frozen=True)
class Weight:
    """A weight that differs from the reference's."""

    node: Node  # the one that stores it, or that computes it from what is stored
    reader: Node
    pair: Pair


class _Doubt(IntEnum):
    """What speaks against a suspect. The later, the less likely it is at fault."""

    NONE = auto()
    SIZES = auto()  # it does not depend on the data, and exporters spell such parts in many ways
    AGREES = auto()  # its values are right, though its shape or its place may not be
    SAME_OPERATION = auto()  # the reference has the same node, with the same weights
    RIGHT_SIZES = auto()


class Suspects:
    """The `nodes` that may be at fault if `start` is the first tensor that differs."""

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
        self._claims = Counter(pair.theirs for pair in pairs.values() if not pair.is_borrowed)
        self._is_same_operation = _is_same_operation(
            ours.node(start.ours), theirs.node(start.theirs)
        )
        later = self._later()
        self._is_same_operation &= len(later) == 1
        self.weight = self._differing_weight() if self._is_same_operation else None
        nodes = [*filter(None, map(ours.node, self._ranked(self._earlier(), later)))]
        first = [self.weight.node, self.weight.reader] if self.weight else []
        self.nodes: Sequence[Node] = [*dict.fromkeys([*first, *nodes])]

    def _earlier(self) -> list[Observed]:
        """Return what leads to the start with no twin to show that it is right."""
        ours, start = self._ours, self._start

        def unproven(entry: Observed) -> list[Observed]:
            operands = ours.operands(entry)
            if entry == start.ours:
                operands = [o for o in operands if not (o in start.shared and self._agrees(o))]
            return [o for o in operands if ours.operator(o) and not self._is_proven(o)]

        found = {*closure([start.ours], unproven)[1:]}
        return [entry for entry in ours.computed if entry in found and not self._has_twin(entry)]

    def _later(self) -> list[Observed]:
        """Return the start, and the nodes after it that may stand for the same twin."""
        ours, start = self._ours, self._start
        found = [start.ours]
        # The same operator can stand for more only if weights were folded, as of a normalisation.
        is_folded = ours.operator(start.ours) == self._theirs.operator(start.theirs)
        for entry in ours.computed:
            if is_folded and (not ours.weights(entry) or ours.traits(entry) & _MOVES):
                continue
            pair = self._pairs.get(entry)
            is_rival = pair and pair.is_borrowed and pair.theirs == start.theirs
            if is_rival and found[-1] in ours.operands(entry):
                found.append(entry)
        return found

    def _ranked(self, earlier: Sequence[Observed], later: Sequence[Observed]) -> list[Observed]:
        """Put first what follows the deepest tensor that agrees: there the agreement ends."""
        ours, entries = self._ours, [*earlier, *later]
        depths: dict[Observed, int] = {}
        for entry in ours.computed:
            depths[entry] = 1 + max((depths[o] for o in ours.operands(entry)), default=0)
        doubts = {entry: self._doubt(entry) for entry in entries}
        if doubts[self._start.ours] is _Doubt.NONE:  # then nothing points to what agrees
            entries = [entry for entry in entries if not self._is_harmless(entry)]
        doubts |= dict.fromkeys(self._before_an_activation(entries), _Doubt.AGREES)
        least = min(doubts[entry] for entry in entries)
        heads: dict[Observed, int] = {}  # the depth of the first suspect on the way to each
        for entry in entries:
            found = [heads[o] for o in ours.operands(entry) if o in heads]
            if found or doubts[entry] is least:
                heads[entry] = max(found, default=depths[entry])
        return sorted(entries, key=lambda entry: (doubts[entry], -heads.get(entry, 0)))

    def _doubt(self, entry: Observed) -> _Doubt:
        ours, start = self._ours, self._start
        if entry == start.ours:
            is_copy = self._is_same_operation and not self.weight and not self._is_set_apart()
            return _Doubt.SAME_OPERATION if is_copy else _Doubt.NONE
        if self._agrees(entry):
            is_size = entry.dtype.kind == "i" and not ours.is_from_data(entry)
            return _Doubt.RIGHT_SIZES if is_size else _Doubt.AGREES
        return _Doubt.NONE if ours.is_from_data(entry) else _Doubt.SIZES

    def _is_harmless(self, entry: Observed) -> bool:
        """Return whether an entry agrees, and its node has no weight that could be wrong."""
        ours = self._ours
        is_moved = bool(ours.traits(entry) & _MOVES) or not ours.weights(entry)
        return entry != self._start.ours and is_moved and self._agrees(entry)

    def _is_set_apart(self) -> bool:
        """Return whether only one of the two nodes at the start spells out some attribute."""
        nodes = (self._ours.node(self._start.ours), self._theirs.node(self._start.theirs))
        ours, theirs = ({*node.attributes} if node else set() for node in nodes)
        is_copy = bool(self._ours.traits(self._start.ours) & Trait.VIEW)
        return ours != theirs and not is_copy

    def _before_an_activation(self, entries: Sequence[Observed]) -> Sequence[Observed]:
        """Return the entries up to one that is right but for a last step, as a fused Relu."""
        for place, entry in enumerate(entries[:-1]):
            if (pair := self._pairs.get(entry)) and not self._agrees(entry):
                ours = sketch(self._ours.recording.array(entry))
                theirs = sketch(self._theirs.recording.array(pair.theirs))
                if len(ours) == len(theirs) and len(equal_in_a_range(ours, theirs[None])):
                    return entries[: place + 1]
        return ()

    def _has_twin(self, entry: Observed) -> bool:
        """Of two tensors with one twin, one may be wrong, as a sine in place of the cosine."""
        pair = self._pairs.get(entry)
        return bool(pair and not pair.is_borrowed and self._claims[pair.theirs] == 1)

    def _is_proven(self, entry: Observed) -> bool:
        """A transposed twin clears a node, but not the Transpose that came before it."""
        if not self._has_twin(entry):
            return False
        start = self._start
        is_alike = long_axes(start.ours.shape) == long_axes(start.theirs.shape)
        return not self._pairs[entry].is_transposed or start.is_transposed or not is_alike

    def _agrees(self, entry: Observed) -> bool:
        pair = self._pairs.get(entry)
        return bool(pair and pair.error <= self._noise and not pair.is_transposed)

    def _differing_weight(self) -> Weight | None:
        """Return a weight of the start's node that the reference's node has with other values."""
        ours, start = self._ours, self._start
        rivals = self._theirs.weights(start.theirs)
        pairs = [self._closest(weight, rivals) for weight in ours.weights(start.ours)]
        worst = max(filter(None, pairs), key=lambda pair: pair.error, default=None)
        if not worst or worst.error <= self._noise:
            return None
        node, reader = ours.node(worst.ours), ours.node(start.ours)
        return Weight(node, reader, worst) if node and reader else None

    def _closest(self, weight: Observed, rivals: Sequence[Observed]) -> Pair | None:
        array, found = self._ours.recording.array(weight), []
        for rival in (rival for rival in rivals if prod(rival.shape) == array.size):
            expected = self._theirs.recording.array(rival)
            views = [array] if rival.shape == weight.shape else [array, *transpositions(array)]
            error = min(relative_error(view, expected) for view in views)
            found.append(Pair(weight, rival, error))
        return min(found, key=lambda pair: pair.error, default=None)


def _is_same_operation(node: Node | None, other: Node | None) -> bool:
    """Return whether two nodes would make the same of the same inputs, as far as they say."""
    if not (node and other and node.is_operator and node.operator == other.operator):
        return False
    ours, theirs = ({value.name: value for value in n.proto.attribute} for n in (node, other))
    if any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys()):
        return False
    return len([*filter(None, node.inputs)]) == len([*filter(None, other.inputs)])
