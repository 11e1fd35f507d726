"""Following an axis through the graph, forward and backward.

A Reshape makes an axis a list of factors: once `[S, B, E]` has become `[S*B, E]`, the batch is the
inner factor of axis 0. A view keeps the order of the elements, so a factor keeps the number of
elements that stand before it. Every other operator says in its definition where its axes go.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from shapeir.dims import Dim, divisible, eq, product, total
from shapeir.dims.division import exact_quotient
from shapeir.graph import Node
from shapeir.inference import Axis, AxisMap, Trait, Use, Value, Whole
from shapeir.inference.axes import Link, Term, regrouped
from shapeir.inference.definitions import Definitions

_RANDOM_BY_ELEMENT = Trait.RANDOM | Trait.ELEMENTWISE


class Factor(NamedTuple):
    """A part of an axis, whose size has the factors `outer`, `size` and a rest, in that order.

    After a Reshape has cut through it, that holds for `width` axes taken as one.
    """

    axis: int
    size: Dim
    outer: Dim = 1
    width: int = 1

    @property
    def axes(self) -> range:
        return range(self.axis, self.axis + self.width)


class Hop(NamedTuple):
    """Where a factor is on the other side of a node."""

    node: Node
    tensor: str
    factor: Factor
    link: Link | None = None  # None across a view, and across the border of a body

    @property
    def use(self) -> Use:
        return self.link.use if self.link else Use.KEPT


class Copies(NamedTuple):
    """A factor on an axis that is joined, cut or repeated. Each `outer` counts whole copies."""

    inputs: Mapping[int, Factor]
    output: Factor
    skipped: Dim = 0  # the copies of the input that lie before a cut


def is_placed(axes: AxisMap, link: Link) -> bool:
    """Return whether an input axis becomes a part of the output's, as in a Concat or a Pad."""
    term = axes.input(link.input)
    return not isinstance(term, Whole) and term[link.axis].use is Use.SHIFTED


def indexed_axes(axes: AxisMap | None) -> Iterator[tuple[int, int, Axis]]:
    """Yield each input axis on which indices pick positions, after its slot and its position."""
    for slot, term in enumerate(axes.inputs if axes else ()):
        for index, axis in enumerate(() if isinstance(term, Whole) else term):
            if axis.by is not None:
                yield slot, index, axis


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """Return how often `part` goes into `whole`, or None if it may leave a rest."""
    if isinstance(whole, int) and isinstance(part, int):
        return whole // part if part and not whole % part else None
    return exact_quotient(whole, part) if part != 0 else None


class AxisFlow:
    """The steps of a factor, over the finished shapes."""

    def __init__(self, model: Definitions) -> None:
        self._model, self._facts = model, model.facts
        self._dims: dict[Value, tuple[Dim, ...]] = {}

    def dims(self, tensor: str) -> tuple[Dim, ...]:
        """Return the simplified dims of a tensor, which are none if its rank is not known."""
        value = self._model.value(tensor)
        if (found := self._dims.get(value)) is None:
            dims = value.shape.dims if value.shape.has_rank else ()
            found = self._dims[value] = tuple(map(self._facts.simplify, dims))
        return found

    def axes(self, node: Node) -> AxisMap | None:
        """Return where a node takes its axes, if positions may decide the random numbers."""
        axes = self._model.axes(node)
        if axes is None or _RANDOM_BY_ELEMENT not in self._model.traits(node):
            return axes

        def kept(term: Term) -> Term:
            return term if isinstance(term, Whole) else [replace(a, use=Use.KEPT) for a in term]

        return AxisMap([*map(kept, axes.inputs)], [*map(kept, axes.outputs)])

    def whole(self, tensor: str, axis: int) -> Factor:
        """Return the factor that is all of an axis."""
        return Factor(axis, self.dims(tensor)[axis])

    def before(self, tensor: str, factor: Factor) -> Dim:
        """Return how many elements stand before a factor."""
        return self._facts.simplify(product(self.dims(tensor)[: factor.axis]) * factor.outer)

    def divides(self, part: Dim, whole: Dim) -> bool:
        whole = self._facts.simplify(whole)
        if quotient(whole, part) is not None:
            return True
        return part != 0 and self._facts.proves(divisible(whole, part))

    def locate(self, tensor: str, before: Dim, size: Dim) -> list[Factor]:
        """Return where a tensor has a factor of `size`, with `before` elements before it.

        A size of 1 may have several places. One that no single axis holds has one wide place.
        """
        dims, found = self.dims(tensor), []
        for axis in range(len(dims)):
            outer = quotient(before, self._facts.simplify(product(dims[:axis])))
            if outer is None:
                continue
            for end in range(axis + 1, len(dims) + 1):
                if self.divides(outer * size, product(dims[axis:end])):
                    found.append(Factor(axis, size, outer, end - axis))
                    break
            if size != 1 and found and found[-1].width == 1:
                break
        return [factor for factor in found if factor.width == 1] or found[-1:]

    def across_view(self, source: str, factor: Factor, result: str) -> list[Factor]:
        """Return where a factor is on the other side of a view, in either direction."""
        end = factor.axis + 1
        if (
            factor.size != 1
            and factor.width == 1
            and self.dims(source)[:end] == self.dims(result)[:end]
        ):
            return [factor]
        return self.locate(result, self.before(source, factor), factor.size)

    def overlapping(self, source: str, axis: int, result: str) -> list[int]:
        """Return the axes on the other side of a view that hold a part of an axis.

        Where the formulas do not tell, these are all that the view splits or merges.
        """
        if found := self.across_view(source, self.whole(source, axis), result):
            return sorted({index for factor in found for index in factor.axes})
        kept = regrouped(self.dims(source), self.dims(result))
        return [index for index in range(len(self.dims(result))) if not kept.sources(0, index)]

    def in_copies(self, node: Node, link: Link, factor: Factor) -> Copies | None:
        """Follow a factor along a link that joins, cuts or repeats, if that keeps whole copies."""
        axes, new = self._model.axes(node), self.dims(node.outputs[link.output])[link.to]
        block = quotient(self.dims(node.inputs[link.input])[link.axis], factor.outer)
        if axes is None or block is None or link.step != 1:
            return None
        is_join = is_placed(axes, link)
        parts = axes.sources(link.output, link.to) if is_join else [link]
        sizes = [self.dims(node.inputs[part.input])[part.axis] for part in parts]
        if is_join and not self._facts.proves(eq(total(sizes), new)):
            return None
        start = 0 if parts[1:] else self._facts.simplify(link.start)
        counts = [
            count for size in (start, new, *sizes) if (count := quotient(size, block)) is not None
        ]
        if len(counts) < len(sizes) + 2 or (is_join and start != 0):
            return None
        skipped, count, *held = counts
        inputs = {part.input: Factor(part.axis, factor.size, n) for part, n in zip(parts, held)}
        return Copies(inputs, Factor(link.to, factor.size, count), skipped)

    def forward(self, tensor: str, factor: Factor) -> Iterator[Hop]:
        """Yield where a factor goes next. It does not go through a node that reduces it."""
        flow = self._model.control
        for transfer in flow.out_of(tensor):
            yield from self._across_border(transfer.target, factor, transfer.axis_in_target)
        for node, slot in flow.direct_uses(tensor):
            yield from self.through(node, slot, factor)

    def through(self, node: Node, slot: int, factor: Factor) -> Iterator[Hop]:
        """Yield where a factor of one input is in the outputs of a node."""
        if self._is_view(node):
            source, result = node.inputs[0], node.outputs[0]
            places = self.across_view(source, factor, result) if slot == 0 else ()
            yield from (Hop(node, result, place) for place in places)
        elif axes := self._model.axes(node):
            for output, tensor in enumerate(node.outputs):
                links = (link for axis in factor.axes for link in axes.targets(slot, axis))
                ends = [(link, link.to) for link in links if link.output == output]
                yield from self._along_links(node, factor, tensor, ends)

    def backward(self, tensor: str, factor: Factor) -> Iterator[Hop]:
        """Yield where a factor comes from. It has no source in a node that makes it."""
        node = self._model.graph.producers.get(tensor)
        if node is None:
            return
        for transfer in self._model.control.into(tensor):
            for hop in self._across_border(transfer.source, factor, transfer.axis_in_source):
                yield hop._replace(node=node)
        if self._is_view(node):
            source = node.inputs[0]
            places = self.across_view(tensor, factor, source) if tensor == node.outputs[0] else ()
            yield from (Hop(node, source, place) for place in places)
        elif axes := self._model.axes(node):
            output = node.outputs.index(tensor)
            by_input: dict[int, list[tuple[Link, int]]] = {}
            for link in (link for axis in factor.axes for link in axes.sources(output, axis)):
                by_input.setdefault(link.input, []).append((link, link.axis))
            for slot, ends in by_input.items():
                yield from self._along_links(node, factor, node.inputs[slot], ends)

    def _is_view(self, node: Node) -> bool:
        return Trait.VIEW in self._model.traits(node) and bool(node.inputs and node.outputs)

    def _along_links(
        self, node: Node, factor: Factor, tensor: str, ends: Sequence[tuple[Link, int]]
    ) -> Iterator[Hop]:
        """Yield the factor itself if its axes are kept together, and else each whole axis."""
        if not ends:
            return
        link, first = ends[0]
        moved = factor._replace(axis=first)
        is_kept = [axis for link, axis in ends if link.use is Use.KEPT] == [*moved.axes]
        held = product(self.dims(tensor)[first : first + factor.width])
        if is_kept and self.divides(factor.outer * factor.size, held):
            yield Hop(node, tensor, moved, link)
        else:
            yield from (Hop(node, tensor, self.whole(tensor, axis), link) for link, axis in ends)

    def _across_border(
        self, tensor: str, factor: Factor, move: Callable[[int], int | None]
    ) -> Iterator[Hop]:
        axes, node = [*map(move, factor.axes)], self._model.graph.producers.get(tensor)
        if node and (first := axes[0]) is not None:
            moved = factor._replace(axis=first)
            if axes == [*moved.axes] and moved.axes.stop <= len(self.dims(tensor)):
                yield Hop(node, tensor, moved)
