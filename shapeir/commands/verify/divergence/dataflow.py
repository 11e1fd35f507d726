"""Which values of a run each value was made from."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.recording import Observed, Recording
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.control import closure


class Dataflow:
    """A recording with its loops unrolled, cut down to what leads to one `output`.

    Without a graph nothing is known but the order, and every entry is kept.
    """

    def __init__(
        self, recording: Recording, inference: Inference | None = None, output: str | None = None
    ) -> None:
        self.recording, self.inference = recording, inference
        self._reads: dict[Observed, Sequence[Observed]] = {}
        self._made: dict[str, list[Observed]] = {entry.tensor: [] for entry in recording}
        for entry in recording:
            self._reads[entry] = self._sources(entry.tensor, entry.trips)
            self._made[entry.tensor].append(entry)
        self.ends: Sequence[Observed] = []  # the output or, if it was not recorded, its sources
        if output is not None:
            self.ends = self._made.get(output) or self._sources(output, ())
        kept = {*closure(self.ends, self._reads.__getitem__)} if inference else self._reads
        self.entries = [entry for entry in recording if entry in kept]
        self.computed = [entry for entry in self.entries if not self.is_weight(entry)]

    def node(self, entry: Observed) -> Node | None:
        """Return what makes an entry: an operator, an input or an initializer."""
        return self.inference.graph.producers.get(entry.tensor) if self.inference else None

    def operator(self, entry: Observed) -> str | None:
        node = self.node(entry)
        return node.operator if node and node.is_operator else None

    def traits(self, entry: Observed) -> Trait:
        node = self.node(entry)
        return (
            self.inference.traits(node)
            if self.inference and node and node.is_operator
            else Trait.NONE
        )

    def is_weight(self, entry: Observed) -> bool:
        """Return whether an entry is stored in the model, or made only from what is."""
        inference = self.inference
        is_constant = bool(inference and inference.dependence.is_constant(entry.tensor))
        return is_constant and entry not in self.ends

    def is_from_data(self, entry: Observed) -> bool:
        """Return whether the values of the inputs, and not only their sizes, decide an entry."""
        return not self.inference or self.inference.dependence.is_from_data(entry.tensor)

    def operands(self, entry: Observed) -> list[Observed]:
        """Return what an entry was made from, apart from weights."""
        return [read for read in self._reads[entry] if not self.is_weight(read)]

    def weights(self, entry: Observed) -> list[Observed]:
        return [read for read in self._reads[entry] if self.is_weight(read)]

    def origin(self, entry: Observed) -> Observed:
        """Return the entry inside a body that an If, a loop or a call only hands on, if any."""
        transfers = self.inference.control.into(entry.tensor) if self.inference else ()
        sources = {transfer.source for transfer in transfers}
        inner = [o for o in self.operands(entry) if o.tensor in sources and o.shape == entry.shape]
        return self.origin(inner[0]) if len(inner) == 1 and self.operator(entry) else entry

    def _sources(self, tensor: str, trips: tuple[int, ...]) -> list[Observed]:
        """Return the newest entries that a tensor is made from, past those never recorded."""

        def earlier(name: str) -> Sequence[str]:
            return () if name in self._made else self._inputs(name)

        reached = closure(self._inputs(tensor), earlier)
        found = [entry for name in reached for entry in self._made.get(name, ())[-1:]]
        for transfer in self.inference.control.into(tensor) if self.inference else ():
            stacked = self._made.get(transfer.source, ()) if transfer.stacked is not None else ()
            found += (entry for entry in stacked if entry.trips[: len(trips)] == trips)
        return [*dict.fromkeys(found)]

    def _inputs(self, tensor: str) -> Sequence[str]:
        inference = self.inference
        if not inference or not (node := inference.graph.producers.get(tensor)):
            return ()
        arriving = [transfer.source for transfer in inference.control.into(tensor)]
        if node.bodies:
            return [*arriving, *inference.control.of(node).deciders]
        if node.is_operator:
            return [node.inputs[slot] for slot in inference.data_slots(node)]
        return arriving
