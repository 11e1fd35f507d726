"""Loop and Scan: carried shapes are brought to a fixed point."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    Symbol,
    all_of,
    eq,
    ge,
    maximum,
    origin_of,
    select,
    symbols_in,
    symbols_of,
    truth,
)
from shapeir.dims.substitution import Substitution
from shapeir.findings.operators import DTYPE_MISMATCH, WRONG_ARITY
from shapeir.inference import Op, Value, rule
from shapeir.inference.bodies import Run, Subgraph
from shapeir.inference.joins import join
from shapeir.inference.values import UNKNOWN
from shapeir.tensor import DType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost, map_dims

_MAX_WIDENINGS = 4


class _Repetition:
    """A body that runs again and again, handing `initial` values on from one time to the next."""

    def __init__(
        self,
        op: Op,
        body: Subgraph,
        initial: Sequence[Type],
        entered: Condition,
        most: Dim | None,
        arguments: Callable[[Symbol, list[Value]], list[Value]],
        first_carried: int,
    ) -> None:
        self.op, self.body, self.initial, self.entered = op, body, initial, entered
        self.counter = body.counter(None if most is None else maximum(most - 1, 0))
        self._arguments = arguments
        self._carried = slice(first_carried, first_carried + len(initial))
        self._changing: dict[Symbol, Dim] = {}  # a symbol for each dim that changes, and its start
        self._growth: dict[Symbol, Dim] = {}
        self.kinds = list(initial) if body.has_time_to_spare else [*map(_shapeless, initial)]
        self.first = self.last = self._run(self.kinds)
        if not self.first.failure:
            self._widen()

    def _run(self, kinds: Sequence[Type]) -> Run:
        values = [self.op.value_of(kind) for kind in kinds]
        held = [dim for value in values for dim in value.integers or () if isinstance(dim, Symbol)]
        own = (self.counter, *self._changing, *held)
        return self.body.run(self.entered, self._arguments(self.counter, values), own)

    def _widen(self) -> None:
        for round_ in range(_MAX_WIDENINGS + 1):
            results = [each.type for each in self.last.outputs[self._carried]]
            wider = [join(old, new, self._pick) for old, new in zip(self.kinds, results)]
            wider = [self._without_own_elements(kind) for kind in wider]
            if wider == self.kinds:
                break
            self.kinds = wider if round_ < _MAX_WIDENINGS else [*map(_shapeless, wider)]
            self.last = self._run(self.kinds)
        for old, new in zip(self.kinds, self.last.outputs[self._carried]):
            join(old, new.type, self._note_growth)
        if self._growth and not self.last.failure:
            self.last = self._run([*map(self._at(self.counter), self.kinds)])

    def _pick(self, old: Dim, new: Dim) -> Dim:
        if old in self._changing or self.last.scope.facts.proves(eq(old, new)):
            return old
        changing = self.op.fresh()
        self._changing[changing] = old
        return changing

    def _note_growth(self, old: Dim, new: Dim) -> Dim:
        if isinstance(old, Symbol) and old in self._changing and self.last.is_invariant(new - old):
            self._growth[old] = new - old
        return old

    def _without_own_elements(self, kind: Type) -> Type:
        """A size that arises in the body differs between the elements that a sequence collects."""
        if not isinstance(kind, SequenceType):
            return kind
        element = map_dims(kind.element, lambda dim: dim if self.last.is_invariant(dim) else VARIES)
        return replace(kind, element=element)

    def _at(self, iteration: Dim) -> Callable[[Type], Type]:
        """Return what gives a carried type at that iteration, for the dims that grow evenly."""
        grown = {
            each: self._changing[each] + step * iteration for each, step in self._growth.items()
        }
        return lambda kind: map_dims(kind, Substitution.of(grown))

    def finish(self, trips: Dim, exact: bool) -> list[Type]:
        """Hand on what the body needs, and return the carried types after `trips` iterations."""
        if self.first.failure:
            self.body.adopt(self.first)
            return list(self.initial)
        for each in self.first.scope.requirements if self.last is not self.first else ():
            if origin_of(*symbols_in(each.holds)) is Origin.INPUT:
                self.body.require(each.guarded(self.entered))
        if self.last.failure:  # the first iteration can run, and a later one cannot
            self.body.adopt(replace(self.last, guard=ge(trips, 2)))
            return [*map(_shapeless, self.initial)]
        self.body.adopt(self._over_all_iterations(trips if exact else 1))
        finals = []
        for start, kind, result in zip(self.initial, self.kinds, self.last.outputs[self._carried]):
            first, last = innermost(start).dtype, innermost(result.type).dtype
            if first and last and first is not last:
                self.op.fail(f"to carry one type, but {first} becomes {last}", code=DTYPE_MISMATCH)
            finals.append(join(self._at(trips)(kind), result.type, self._after_the_last(trips)))
        return finals

    def _after_the_last(self, trips: Dim) -> Callable[[Dim, Dim], Dim]:
        def pick(carried: Dim, result: Dim) -> Dim:
            if not isinstance(carried, Symbol) or carried not in self._changing:
                return carried
            if self.last.is_invariant(result):
                return select(ge(trips, 1), result, self._changing[carried])
            return self.op.fresh()

        return pick

    def _over_all_iterations(self, trips: Dim) -> Run:
        """Return the last run, with what it needs of the counter asked of the first and last."""
        requirements = []
        for each in self.last.scope.requirements:
            if self.counter in symbols_in(each.holds):
                ends = (Substitution.of({self.counter: end}) for end in (0, trips - 1))
                holds = all_of(*(end.condition(each.holds) for end in ends))
                each = replace(each, condition=holds, guard=True)
            requirements.append(each)
        return replace(self.last, scope=replace(self.last.scope, requirements=requirements))

    def stacked(self, slot: int, trips: Dim, axis: int = 0) -> TensorShape:
        """Return the shape of an output that collects one result from each iteration."""
        shape = self.last.outputs[slot].shape
        if self.last.failure or not shape.has_rank:
            return TensorShape(None, shape.dtype)
        dims = [self._collected(dim, trips) for dim in shape]
        dims.insert(self.op.axis(axis, shape.rank + 1), trips)
        return shape.with_dims(*dims)

    def _collected(self, dim: Dim, trips: Dim) -> Dim:
        if not self.last.is_invariant(dim):
            return self.op.fresh()
        # With no iteration, onnxruntime gives 0 for each size that it does not know beforehand.
        return (
            select(ge(trips, 1), dim, 0) if symbols_of(dim) and self.op.op_type == "Loop" else dim
        )


def _shapeless(kind: Type) -> Type:
    if isinstance(kind, SequenceType):
        return SequenceType(_shapeless(kind.element))
    return TensorShape(None, kind.dtype) if isinstance(kind, TensorShape) else UNKNOWN


@rule("Loop", containers=True)
def loop(op: Op, limit: Type | None, cond: Type | None, *initial: Type) -> Sequence[Type]:
    body = Subgraph(op, "body", 2 + len(initial), 1 + op.output_count)
    if op.output_count < len(initial):
        op.fail("an output for each value that it carries", code=WRONG_ARITY)
    most = op.scalar("limit") if limit else None
    started = truth(op.scalar("cond", 1))
    entered = all_of(started, most is None or ge(most, 1))

    def arguments(counter: Symbol, carried: list[Value]) -> list[Value]:
        number, flag = (body.declared_dims(slot) for slot in (0, 1))
        return [
            Value(TensorShape(number, DType.INT64), (counter,)),
            Value(TensorShape(flag, DType.BOOL), (1,)),
            *carried,
        ]

    repetition = _Repetition(op, body, initial, entered, most, arguments, first_carried=1)
    goes_on = repetition.last.outputs[0].integers
    exact = most is not None and goes_on == (1,)
    if most is not None and exact:
        trips = op.named(select(started, maximum(most, 0), 0))
    else:
        trips = op.fresh(int(op.proves(entered)), None if most is None else maximum(most, 0))
    finals = repetition.finish(trips, exact)
    collected = range(1 + len(initial), 1 + op.output_count)
    return [*finals, *(repetition.stacked(slot, trips) for slot in collected)]


@rule("Scan", since=9)
def scan(
    op: Op,
    *operands: TensorShape,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
) -> Sequence[Type]:
    states = len(operands) - num_scan_inputs
    if not 0 < num_scan_inputs <= len(operands) or op.output_count < states:
        op.fail(f"'num_scan_inputs' to fit its inputs and outputs, but it is {num_scan_inputs}")
    body = Subgraph(op, "body", len(operands), op.output_count)
    input_axes = _one_each(op, "scan_input_axes", scan_input_axes, num_scan_inputs)
    output_axes = _one_each(op, "scan_output_axes", scan_output_axes, op.output_count - states)
    trips: Dim | None = None
    rows = []
    for x, axis in zip(operands[states:], input_axes):
        if x.has_rank:
            axis = op.axis(axis, x)
            trips = x[axis] if trips is None else op.require_equal(trips, x[axis], "lengths")
        rows.append(op.value_of(x.with_dims(*x[:axis], *x[axis + 1 :]) if x.has_rank else x))
    trips = op.unknown() if trips is None else trips
    repetition = _Repetition(
        op, body, operands[:states], ge(trips, 1), trips, lambda _, carried: carried + rows, 0
    )
    finals = repetition.finish(trips, exact=True)
    stacked = (repetition.stacked(states + i, trips, axis) for i, axis in enumerate(output_axes))
    return [*finals, *stacked]


def _one_each(op: Op, name: str, axes: Sequence[int], count: int) -> Sequence[int]:
    if axes and len(axes) != count:
        op.fail(f"'{name}' to have {count} entries, but it has {len(axes)}")
    return axes or [0] * count


@rule("Scan", until=8)
def batched_scan(
    op: Op, lengths: TensorShape | None, *operands: TensorShape, num_scan_inputs: int
) -> Sequence[Type]:
    """Every input and output has a batch axis in front."""
    for x in operands:
        op.require_rank(x, at_least=1)
    batch = operands[0][0]
    for x in operands[1:]:
        batch = op.require_equal(batch, x[0], "batch sizes")
    op.require_shape(lengths, [batch], "tensor of lengths")
    samples = (x.with_dims(*x[1:]) for x in operands)
    results = map(innermost, scan(op, *samples, num_scan_inputs=num_scan_inputs))
    return [x.with_dims(batch, *x) if x.has_rank else x for x in results]
