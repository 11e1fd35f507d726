"""The result of the pass: each tensor's coordinates, and the kernel maps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from shapeir.plugin import Dim, Inference, Node, Symbol, evaluate, total
from shapeir_passes.sparse.coordinates import Coordinates, CoordinateSet, Rulebook
from shapeir_passes.sparse.keys import KernelMapKey

_INDEX_BYTES = 4


@dataclass(frozen=True)
class KernelMap:
    """One map that is built in a run, with the layers that use it."""

    key: KernelMapKey
    name: str
    layers: Sequence[Node]
    rows: Dim  # a bound on those of its output: a number, or a formula of the input's

    @property
    def bytes(self) -> Dim:
        """A bound on its table, of an index for each kernel offset and output row."""
        return _INDEX_BYTES * self.key.kernel.volume * self.rows


class Network:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._known: Coordinates = inference.graph.notes.get(Coordinates) or Coordinates()
        self._limits: dict[Dim, Dim] = {}
        for points in self._known.by_rows.values():  # each after those that bound it
            self._limits[points.rows] = self._most(points.rows)

    def coordinates(self, tensor: str) -> CoordinateSet | None:
        """Return a sparse tensor's key, rows and grid, or None for any other tensor."""
        shape = self._inference.value(tensor).shape
        return self._known.by_rows.get(shape[0]) if shape.has_rank and shape.rank == 2 else None

    @cached_property
    def kernel_maps(self) -> list[KernelMap]:
        return [*self._maps.values()]

    @property
    def bytes(self) -> Dim:
        """A bound on the tables of all the kernel maps."""
        return total(kernel_map.bytes for kernel_map in self.kernel_maps)

    @cached_property
    def repeated(self) -> list[list[KernelMap]]:
        """The groups of kernel maps that one map could replace."""
        groups: dict[Hashable, list[KernelMap]] = {}
        for book, found in self._maps.items():
            if book.recipe is not None:
                groups.setdefault(book.recipe, []).append(found)
        return [group for group in groups.values() if len(group) > 1]

    @cached_property
    def _maps(self) -> dict[Rulebook, KernelMap]:
        users: dict[Rulebook, list[Node]] = {}
        for node, book in self._known.layers.items():
            users.setdefault(book, []).append(node)
        return {
            book: KernelMap(book.key, book.name, layers, self._most(book.target.rows))
            for book, layers in users.items()
        }

    def _most(self, rows: Dim) -> Dim:
        """Return the most that `rows` can be: a number if there is one, and else a formula."""
        if isinstance(rows, int):
            return rows
        if rows.bounds[1] < inf:
            return int(rows.bounds[1])
        if not (isinstance(rows, Symbol) and rows.at_most):
            return rows
        limits = {symbol.name: self._limits.get(symbol, symbol) for symbol in rows.at_most.symbols}
        return evaluate(rows.at_most, limits)
