"""Loop: what it carries is brought to a fixed point, and sizes may count its trips."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    Symbol,
    all_of,
    any_of,
    eq,
    ge,
    le,
    maximum,
    minimum,
    origin_of,
    select,
    symbols_in,
    truth,
)
from shapeir.dims.conditions import Compare, Junction, Relation
from shapeir.dims.expr import split
from shapeir.dims.substitution import Substitution
from shapeir.findings.operators import DIM_MISMATCH, DTYPE_MISMATCH, WRONG_ARITY
from shapeir.graph import Node
from shapeir.inference import Op, Value, rule
from shapeir.inference.bodies import Run, Subgraph
from shapeir.inference.control import Carried, Control, Transfer, Trips, ValueOf, arguments
from shapeir.inference.exactness import exact_contents
from shapeir.inference.joins import Pick, join, shapeless, type_clash
from shapeir.inference.values import element_bounds, is_size_like, map_elements
from shapeir.tensor import DType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, map_dims

_MAX_WIDENINGS = 6
_MOST_LISTED = 16  # up to this many trips are checked one by one
_NO_LIMIT = (1 << 31) - 1
"""Exporters write a while loop with the largest integer as its limit."""


def _control(node: Node, value: ValueOf) -> Control:
    body = node.bodies.get("body")
    if body is None or len(body.inputs) < 2 or not body.outputs:
        return Control.undescribed(node)
    limit, starts = (*node.inputs, "", "")[:2]
    counter, _, *states = arguments(body)
    goes_on, *results = body.outputs
    carried = [
        Carried(body, slot, *names)
        for slot, names in enumerate(zip(node.inputs[2:], states, results, node.outputs), 2)
    ]
    collected = zip(results[len(states) :], node.outputs[len(states) :])
    conditions = [name for name in (starts, goes_on) if name]
    return Control(
        [limit, *conditions] if limit else conditions,
        repeats=True,
        trips=_trips(value(limit), map(value, conditions)),
        counter=counter,
        limit=limit,
        carried=carried,
        exits=[Transfer(body, result, output, stacked=0) for result, output in collected],
    )


def _trips(limit: Value, conditions: Iterable[Value]) -> Trips | None:
    most = limit.integers[0] if limit.integers else None
    if most is None or (isinstance(most, int) and most >= _NO_LIMIT):
        return None
    return Trips(maximum(most, 0), all(condition.integers == (1,) for condition in conditions))


@rule("Loop", containers=True, control=_control)
def loop(op: Op, limit: Type | None, cond: Type | None, *initial: Type) -> Sequence[Type | Value]:
    body = Subgraph(op, "body", 2 + len(initial), 1 + op.output_count)
    if op.output_count < len(initial):
        op.fail("an output for each loop-carried value", code=WRONG_ARITY)
    _require_controls(op, body)
    most = op.scalar("limit") if limit else None
    entered = all_of(truth(op.scalar("cond", 1)), most is None or ge(most, 1))
    if isinstance(most, int) and most >= _NO_LIMIT and not op.is_exact:
        most = None
    repetition = _Repetition(op, body, entered, most)
    if not cond and repetition.goes_on is not True:
        op.warn(
            "has no condition, so by the spec its body cannot stop it, but in onnxruntime it can"
        )
    if (count := repetition.count(most)) is not None:
        trips = op.named(select(entered, count, 0))
    else:
        trips = op.fresh(int(op.proves(entered)), None if most is None else maximum(most, 0))
    ends = repetition.finish(trips, is_counted=count is not None)
    finals = map(_as_the_body_gives, ends, repetition.results)
    collected = range(1 + len(initial), 1 + op.output_count)
    return [*finals, *(repetition.stacked(slot, trips) for slot in collected)]


def _as_the_body_gives(final: Value, result: Value) -> Value:
    """An optional sequence ends as a plain one if that is what the body gives."""
    if isinstance(final.type, OptionalType) and isinstance(result.type, SequenceType):
        return Value(final.type.element)
    return final


def _require_controls(op: Op, body: Subgraph) -> None:
    limit, cond = (operand.shape for operand in body.operands[:2])
    op.require_single(limit, "limit")
    op.require_single(cond, "condition")
    if None in map(body.declared_rank, (0, 1)):
        op.warn("has a body whose first two inputs have no rank, which onnxruntime refuses")
    elif cond.has_rank and cond.rank != body.declared_rank(1):
        op.warn(f"has a condition of rank {cond.rank}, which its body declares otherwise")


class _Repetition:
    """The body of a Loop. `first` is its first iteration, and `last` stands for every one."""

    def __init__(self, op: Op, body: Subgraph, entered: Condition, most: Dim | None) -> None:
        self.op, self.body, self.entered = op, body, entered
        self.counter = body.counter(None if most is None else maximum(most - 1, 0))
        self._changing: dict[Symbol, Dim] = {}  # a symbol for each size that changes, and its start
        self._growth: dict[Symbol, Dim] = {}
        self._is_counted = False  # whether the sizes decide the number of trips
        self.initial = [*map(_followed, body.operands[2:])]
        self.state = self.initial if body.has_time_to_spare else [*map(_forgotten, self.initial)]
        self.first = self.last = self._run(self.state)
        if not self.first.failure:
            self._widen()

    @property
    def results(self) -> Sequence[Value]:
        return self.last.outputs[1 : 1 + len(self.initial)]

    @property
    def goes_on(self) -> Condition | None:
        flag = self.last.outputs[0].integers
        return self.last.scope.facts.reduce(truth(flag[0])) if flag else None

    def _run(self, state: Sequence[Value]) -> Run:
        number, flag = ((1,) if self.body.declared_rank(slot) else () for slot in (0, 1))
        arguments = [
            Value(TensorShape(number, DType.INT64), (self.counter,)),
            Value(TensorShape(flag, DType.BOOL), (1,)),
            *(value.type if value.contents is None else value for value in state),
        ]
        return self.body.run(self.entered, arguments, (self.counter, *self._changing))

    def _widen(self) -> None:
        for round_ in range(_MAX_WIDENINGS + 1):
            wider = [*map(self._widened, self.state, self.results)]
            if all(new.key == old.key for new, old in zip(wider, self.state)):
                break
            goes_on = round_ < _MAX_WIDENINGS and self.body.has_time_to_spare
            self.state = wider if goes_on else [*map(_forgotten, wider)]
            self.last = self._run(self.state)
        for old, new in zip(self.state, self.results):
            _joined(old, new, self._note_growth, self._note_growth)
        if self._growth and not self.last.failure:
            self.last = self._run([self._at(self.counter, value) for value in self.state])

    def _widened(self, old: Value, new: Value) -> Value:
        def pick(before: Dim, after: Dim, low: int = 0, high: int | None = None) -> Dim:
            if before in self._changing or self.last.scope.facts.proves(eq(before, after)):
                return before
            changing = self.op.fresh(low, high)
            self._changing[changing] = before
            return changing

        wider = _joined(old, new, pick, lambda a, b: pick(a, b, *element_bounds(old.shape.dtype)))
        if not isinstance(wider.type, SequenceType | OptionalType):
            return wider
        # A size that arises in the body differs between the elements that a sequence collects.
        element = map_dims(wider.type.element, lambda d: d if self.last.is_invariant(d) else VARIES)
        return Value(replace(wider.type, element=element))

    def _note_growth(self, old: Dim, new: Dim) -> Dim:
        if isinstance(old, Symbol) and old in self._changing and self.last.is_invariant(new - old):
            self._growth[old] = new - old
        return old

    def _in(self, iteration: Dim) -> Substitution:
        return Substitution.of({self.counter: iteration})

    def _at(self, iteration: Dim, value: Value) -> Value:
        """Return a carried value at that iteration, as far as it grows evenly."""
        grown = Substitution.of(
            {
                symbol: self._changing[symbol] + step * iteration
                for symbol, step in self._growth.items()
            }
        )
        elements = None if value.elements is None else map_elements(value.elements, grown)
        if self.op.is_exact and elements != value.elements:
            exact = exact_contents(self.op, elements, value.shape.dtype)
            return Value(map_dims(value.type, grown), exact)
        return Value(map_dims(value.type, grown), elements)

    def count(self, most: Dim | None) -> Dim | None:
        """Return the number of trips of a loop that is entered, if the sizes decide it."""
        goes_on = None if self.last.failure else self.goes_on
        if goes_on is None or goes_on is True:
            return most if goes_on else None
        repeats = self._holds_for(goes_on)
        if repeats is None:
            return None
        count = maximum(repeats + 1, 1)
        count = self.last.scope.facts.simplify(count if most is None else minimum(count, most))
        return count if self.last.is_invariant(count) else None

    def _holds_for(self, condition: Condition) -> Dim | None:
        """Return `n` such that `condition` is `counter < n`, if it has that form."""
        if isinstance(condition, Junction):
            ends = [end for end in map(self._holds_for, condition.parts) if end is not None]
            extreme = minimum if condition.needs_all else maximum
            return extreme(*ends) if len(ends) == len(condition.parts) else None
        if not isinstance(condition, Compare):
            return None if condition else 0
        step, rest = split(condition.difference, self.counter)
        is_falling = condition.relation is Relation.GE and isinstance(step, int) and step < 0
        return rest // -step + 1 if is_falling else None

    def finish(self, trips: Dim, is_counted: bool) -> Sequence[Value]:
        """Hand on what the body needs, and return the carried values after `trips` iterations."""
        self._is_counted = is_counted
        for start, result in zip(self.initial, self.results):
            if clash := type_clash(start.type, result.type):
                need = "each loop-carried value to keep its type, but {} becomes {}".format(*clash)
                self.op.fail(need, code=DTYPE_MISMATCH)
        if self.first.failure:
            self.body.adopt(self.first)
            return self.initial
        if self.last is not self.first:
            for requirement in self.first.scope.requirements:
                if origin_of(*symbols_in(requirement.holds)) is Origin.INPUT:
                    self.body.require(requirement.guarded(self.entered))
        if self.last.failure:  # the first iteration can run, and a later one cannot
            self.body.adopt(replace(self.last, guard=ge(trips, 2)))
            return [*map(_forgotten, self.initial)]
        self.body.adopt(self._over_all_iterations(trips))
        return [self._final(old, new, trips) for old, new in zip(self.state, self.results)]

    def _final(self, carried: Value, result: Value, trips: Dim) -> Value:
        def pick(before: Dim, after: Dim, low: int = 0, high: int | None = None) -> Dim:
            if not isinstance(before, Symbol) or before not in self._changing:
                return before
            last = self._in(trips - 1)(after)
            if self.last.is_invariant(last):
                return select(ge(trips, 1), last, self._changing[before])
            return self.op.fresh(low, high)

        limits = element_bounds(carried.shape.dtype) if carried.integers else ()
        return _joined(self._at(trips, carried), result, pick, lambda a, b: pick(a, b, *limits))

    def _over_all_iterations(self, trips: Dim) -> Run:
        """Return the last run, with what it needs of the counter asked of single iterations."""
        requirements = []
        for requirement in self.last.scope.requirements:
            needed = requirement.holds
            if self.last.own & symbols_in(needed) != {self.counter}:
                requirements.append(requirement)
                continue
            asked, suffice = self._deciding(needed, trips)
            holds = all_of(*(self._in(iteration).condition(needed) for iteration in asked))
            requirements.append(replace(requirement, condition=holds, guard=True))
            if not suffice:
                requirements.append(requirement)
        return replace(self.last, scope=replace(self.last.scope, requirements=requirements))

    def _deciding(self, needed: Condition, trips: Dim) -> tuple[Sequence[Dim], bool]:
        """Return the iterations in which to ask for a condition, and whether they settle the rest.

        If they do not, it is also required of the counter itself, which leaves it undecided.
        """
        if not self._is_counted:
            return (0,), False
        if isinstance(trips, int) and trips <= _MOST_LISTED:
            return range(trips), True
        return (0, trips - 1), self._is_interval(needed)

    def _is_interval(self, condition: Condition) -> bool:
        """Return whether a condition that holds in two iterations holds in all between them."""
        if self.counter not in symbols_in(condition):
            return True
        if isinstance(condition, Junction):
            parts = [part for part in condition.parts if self.counter in symbols_in(part)]
            return (condition.needs_all or len(parts) == 1) and all(map(self._is_interval, parts))
        if not isinstance(condition, Compare) or condition.relation is Relation.NE:
            return False
        now = condition.difference
        following = self._in(self.counter + 1)(now)
        return self.op.proves(ge(following, now)) or self.op.proves(le(following, now))

    def stacked(self, slot: int, trips: Dim) -> TensorShape:
        """Return the shape of an output that collects one result from each iteration.

        With no iteration, onnxruntime gives 0 for each size that it does not know beforehand.
        """
        shape = self.last.outputs[slot].shape
        declared = self.body.declared_output(slot)
        if self.op.is_exact and not self.op.proves(ge(trips, 1)):
            return TensorShape(None, shape.dtype)
        if trips == 0:
            dims = [size or self.op.unknown() for size in declared or ()]
            return TensorShape(None if declared is None else (0, *dims), shape.dtype)
        if self.last.failure or not shape.has_rank:
            return TensorShape(None, shape.dtype)
        stated = declared if declared and len(declared) == shape.rank else [None] * shape.rank
        row = (self._collected(dim, size, trips) for dim, size in zip(shape, stated))
        return shape.with_dims(trips, *row)

    def _collected(self, dim: Dim, declared: int | None, trips: Dim) -> Dim:
        first, second = (self._in(iteration)(dim) for iteration in (0, 1))
        if not (self.last.is_invariant(first) and self.last.is_invariant(second)):
            return self.op.fresh()
        need = "scan outputs with the same shape in every iteration, but {} becomes {}"
        asked, suffice = self._deciding(eq(dim, first), trips)
        for iteration in (1, *asked) if suffice else (1, *asked, self.counter):
            later = self._in(iteration)(dim)
            is_steady = any_of(eq(first, later), le(trips, 1))
            if not self.op.require(is_steady, need, first, later, code=DIM_MISMATCH):
                break
        if self.op.proves(ge(trips, 1)):
            return first
        if declared is None and isinstance(dim, int):
            # It is `dim` if onnxruntime can infer that at load, and else 0.
            return select(ge(trips, 1), dim, self.op.fresh(high=dim))
        return select(ge(trips, 1), first, declared or 0)


def _joined(a: Value, b: Value, pick_dim: Pick, pick_element: Pick) -> Value:
    kind = join(a.type, b.type, pick_dim)
    if a.integers is None or b.integers is None or not kind == a.type == b.type:
        return Value(kind)
    return Value(
        kind, tuple(x if x == y else pick_element(x, y) for x, y in zip(a.integers, b.integers))
    )


def _followed(value: Value) -> Value:
    """Keep the elements of a carried value only if it may be a size, a count or a condition."""
    return value if value.integers and is_size_like(value.shape) else Value(value.type)


def _forgotten(value: Value) -> Value:
    return Value(shapeless(value.type))
