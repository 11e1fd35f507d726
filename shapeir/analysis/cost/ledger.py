"""One walk over the nodes in running order, which adds up what each costs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from shapeir.analysis.cost.parameters import Parameters
from shapeir.analysis.cost.peaks import PeakLevel, peak_levels
from shapeir.analysis.cost.result import Caveat, Costs, Effect, Fork, NodeCost, Peak, Total
from shapeir.analysis.cost.timeline import Size, Timeline
from shapeir.analysis.cost.work import MacTable, Work
from shapeir.analysis.layout.plan import Plan
from shapeir.analysis.schedule import Schedule
from shapeir.analysis.shapes import Inference
from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    Symbol,
    indicator,
    le,
    maximum,
    negate,
    origin_of,
    total,
    truth,
)
from shapeir.graph import Body, Node
from shapeir.inference.control import Trips, arguments
from shapeir.tensor import Layout, OptionalType, SequenceType, TensorShape, Type
from shapeir.wording import listed

_NOTHING = Size(0, 0)

_LARGEST_CONSULTED = 40
"""Larger formulas are compared without the contract's help, which would take long."""

_MAX_PROOF_WORK = 2_000
"""The sizes of all such formulas that are tried. A level that is not compared stays in the peak."""


class _Frequency(NamedTuple):
    """How often a body runs."""

    times: Dim = 1
    is_reached: Dim = 1  # 0 at the sizes where a branch around it is not taken, and else 1


class Ledger:
    def __init__(self, inference: Inference, plan: Plan, tables: Sequence[MacTable]) -> None:
        self.graph, self.inference, self.plan = inference.graph, inference, plan
        self.schedule = Schedule(inference)
        self.parameters = Parameters(inference, self.schedule)
        self.work = Work(inference, tables)
        self.timeline = Timeline()
        self.entries: list[NodeCost] = []
        self.forks: list[Fork] = []
        self.macs_if_run: list[Dim] = []
        self.caveats: dict[tuple[Total, Effect, str], dict[Node, None]] = {}
        self._size_of = cache(_size_of)
        self._proof_work = 0

    def costs(self) -> Costs:
        main = self.graph.main
        self._run(main, _Frequency())
        if not self.entries:  # the outputs are inputs or constants
            self.timeline = Timeline()
            for name in {*main.outputs}.intersection(arguments(main)):
                self.timeline.take(self._size(name))
            self.timeline.mark()
        found = peak_levels(self.timeline, self._proves_le)
        peaks, work = [*map(self._peak, found)], total(entry.macs for entry in self.entries)
        self._note_symbols(Total.MACS, [work])
        self._note_symbols(Total.PEAK, [peak.bytes for peak in peaks])
        for node in self.parameters.unsized:
            self._note(Total.PARAMETERS, Effect.TOO_SMALL, "a constant has no known size", node)
        caveats = [Caveat(*key, [*nodes]) for key, nodes in self.caveats.items()]
        return Costs(
            self.entries,
            work,
            self.parameters.total,
            peaks,
            caveats,
            self.plan.layout != Layout.NDARRAY,
            self.timeline,
            self.forks,
            self.macs_if_run,
        )

    def _run(self, body: Body, frequency: _Frequency) -> range:
        """Account for a body on top of what is alive around it, and return its entries' places."""
        start, share = len(self.entries), frequency.is_reached
        schedule, timeline, constants = self.schedule, self.timeline, self.schedule.constants
        steps = [
            (node, schedule.reads(node))
            for node in schedule.running(body.nodes)
            if not schedule.is_constant(node) or self.work.has_formula(node)
        ]
        last_use: dict[str, Node | None] = {name: node for node, reads in steps for name in reads}
        last_use.update(dict.fromkeys(schedule.sources(body.outputs)))
        alive = {name: self._size(name) for name in arguments(body) if name in last_use}
        for size in alive.values():
            timeline.take(size, share)
        for node, reads in steps:
            made = {name: self._size(name) for name in node.outputs if name not in constants}
            self._account(node, reads, [*made.values()], frequency)
            alive.update(made)
            for name in (*reads, *made):
                if name in alive and last_use.get(name, node) is node:
                    timeline.free(alive.pop(name), share)
        for size in alive.values():
            timeline.free(size, share)
        return range(start, len(self.entries))

    def _account(
        self, node: Node, reads: Sequence[str], made: Sequence[Size], frequency: _Frequency
    ) -> None:
        control = self.inference.control.of(node) if node.bodies else None
        is_branch = bool(control and control.branches)
        work = self._branch(node, frequency) if is_branch else self._work(node) * frequency.times
        for size in made:
            self.timeline.take(size, frequency.is_reached)
        if control and not is_branch:  # a loop fills its outputs as it goes
            self._repeat(node, control.trips, frequency)
        self.timeline.mark()
        output = made[0].padded if len(made) == 1 else total(size.padded for size in made)
        self.entries.append(NodeCost(node, work, self.parameters.claim(node, reads), output))
        self.macs_if_run.append(0 if is_branch else work)

    def _repeat(self, node: Node, trips: Trips | None, outer: _Frequency) -> None:
        inner = outer._replace(times=trips.number * outer.times) if trips else outer
        spans = [self._run(body, inner) for body in node.bodies.values()]
        if all(self._work_in(span) == 0 for span in spans):
            return
        if trips is None:
            reason = "a loop has no known limit on its iterations, so its body is counted once"
            self._note(Total.MACS, Effect.TOO_SMALL, reason, node)
        elif not trips.is_exact:
            reason = f"a {node.op_type} may stop before its limit"
            self._note(Total.MACS, Effect.TOO_LARGE, reason, node)

    def _branch(self, node: Node, outer: _Frequency) -> Dim:
        """Account for the branches of an If, and return any work that falls to the node itself."""
        flow = self.inference.control
        condition = flow.condition(node)
        is_decided = condition is not None and origin_of(condition) is Origin.INPUT
        frequencies = _split(outer, truth(condition or 0)) if is_decided else (outer, outer)
        spans = [*map(self._run, flow.of(node).branches, frequencies)]
        self.forks.append(Fork(node, condition, spans))
        if is_decided or not any(spans):
            return 0
        reason = "data decides an If, so the costlier branch counts"
        self._note(Total.PEAK, Effect.TOO_LARGE, reason, node)
        lighter, heavier = sorted(spans, key=lambda span: _when_large(self._work_in(span)))
        excess = self._work_in(lighter) - self._work_in(heavier)
        if excess != 0:
            self._note(Total.MACS, Effect.TOO_LARGE, reason, node)
        for index in lighter:
            self.entries[index] = self.entries[index]._replace(macs=0)
        return maximum(excess, 0)

    def _work_in(self, span: range) -> Dim:
        return total(self.entries[index].macs for index in span)

    def _work(self, node: Node) -> Dim:
        found = self.work.of(node)
        if isinstance(found, str):
            self._note(Total.MACS, Effect.TOO_SMALL, found, node)
            return 0
        return found

    def _size(self, tensor: str) -> Size:
        kind, layout = self.inference.final_type(tensor), self.plan.layouts.get(tensor)
        if layout and isinstance(kind, TensorShape):
            kind = kind.with_layout(layout)
        size = self._size_of(kind)
        if size is None:
            node = self.graph.producers.get(tensor)
            self._note(Total.PEAK, Effect.TOO_SMALL, "a tensor has no known size", node)
        return size or _NOTHING

    def _proves_le(self, a: Dim, b: Dim) -> bool:
        gap = b - a
        if isinstance(gap, int) or gap.size <= _LARGEST_CONSULTED:
            return self.inference.facts.proves(le(a, b))
        if min(gap.probes) < 0 or self._proof_work > _MAX_PROOF_WORK:
            return False
        self._proof_work += gap.size
        return le(a, b) is True

    def _peak(self, found: PeakLevel) -> Peak:
        if not found.is_reached:
            reason = "too many nodes could hold the peak, so some are bounded together"
            self._note(Total.PEAK, Effect.TOO_LARGE, reason, None)
        node = self.entries[found.moment].node if self.entries else None
        return Peak(found.level, node, found.is_reached)

    def _note_symbols(self, subject: Total, formulas: Sequence[Dim]) -> None:
        symbols = {
            unknown for dim in formulas if not isinstance(dim, int) for unknown in dim.symbols
        }
        by_origin: dict[Origin, list[Symbol]] = {}
        for unknown in sorted(symbols, key=lambda unknown: unknown.name):
            by_origin.setdefault(min(unknown.origin, Origin.UNKNOWN), []).append(unknown)
        for origin, phrase in _SOURCES.items():
            for unknown in (found := by_origin.get(origin, []))[:1]:
                reason = f"it depends on {listed(found)}, {phrase}"
                self._note(subject, Effect.OPEN, reason, self.inference.maker(unknown))

    def _note(self, subject: Total, effect: Effect, reason: str, node: Node | None) -> None:
        nodes = self.caveats.setdefault((subject, effect, reason), {})
        if node:
            nodes[node] = None


_SOURCES = {
    Origin.VALUE: "which an input's value decides",
    Origin.DATA: "which data decides",
    Origin.UNKNOWN: "of unknown size",
}


def _split(outer: _Frequency, test: Condition) -> tuple[_Frequency, _Frequency]:
    """Return how often each branch runs. Equal work in both adds up to no conditional."""
    taken, not_taken = indicator(test), indicator(negate(test))
    return (
        _Frequency(outer.times * taken, outer.is_reached * taken),
        _Frequency(outer.times * (1 - taken), outer.is_reached * not_taken),
    )


def _when_large(count: Dim) -> int:
    return count if isinstance(count, int) else count.probes[-1]


def _size_of(kind: Type) -> Size | None:
    """Return the bytes of a value, or None if they are not known."""
    match kind:
        case TensorShape() if kind.has_rank and kind.dtype.bits:
            return Size(kind.bytes(), kind.bytes(padded=True))
        case OptionalType():
            return _NOTHING if kind.present is False else _size_of(kind.element)
        case SequenceType(length=0):
            return _NOTHING
        case SequenceType(items=(_, *_) as items):
            sizes = [size.plain for size in map(_size_of, items) if size]
            return Size(total(sizes), total(sizes)) if len(sizes) == len(items) else None
        case SequenceType(length=length) if length is not None:
            element = _size_of(kind.element)
            return element.times(length) if element else None
    return None
