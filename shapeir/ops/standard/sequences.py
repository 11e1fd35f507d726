"""Sequences and optionals."""

from collections.abc import Sequence

from shapeir.dims import (
    Dim,
    Symbol,
    all_of,
    any_of,
    ceildiv,
    divisible,
    eq,
    ge,
    le,
    lt,
    symbols_of,
    total,
)
from shapeir.findings.operators import DIM_MISMATCH, INDEX_RANGE, INVALID_OPERAND
from shapeir.graph import Node
from shapeir.graph.declarations import fixed_type
from shapeir.inference import Op, Value, rule
from shapeir.inference.bodies import Subgraph
from shapeir.inference.control import Control, Transfer, Trips, ValueOf, arguments, returns
from shapeir.inference.joins import common
from shapeir.inference.values import UNKNOWN
from shapeir.ops.ranges import selections
from shapeir.ops.standard.rearranging import concat, require_sizes
from shapeir.ops.standard.reductions import reduced
from shapeir.tensor import DType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost, map_dims

_MOST_ITEMS = 256
_ADD_UP = "split sizes that add up to the size of the axis"


def _sequence(kind: Type) -> SequenceType:
    return kind if isinstance(kind, SequenceType) else SequenceType(UNKNOWN)


def _of(items: Sequence[TensorShape], dtype: DType) -> SequenceType:
    element = common(items) if items else TensorShape(None, dtype)
    return SequenceType(element, len(items), tuple(items) if len(items) <= _MOST_ITEMS else None)


def _items(sequence: SequenceType) -> list[TensorShape] | None:
    """Return the shape of each element, if they are few and known."""
    if sequence.items is not None:
        return list(sequence.items)
    element, length = sequence.element, sequence.length
    is_uniform = isinstance(element, TensorShape) and element.has_rank and VARIES not in element
    if isinstance(length, int) and length <= _MOST_ITEMS and (is_uniform or not length):
        return [innermost(element)] * length
    return None


def _any_element(op: Op, sequence: SequenceType) -> Type:
    return map_dims(sequence.element, lambda dim: op.fresh() if dim is VARIES else dim)


def _position(op: Op, sequence: SequenceType, past_the_end: int = 0) -> Dim:
    """Return the operand `position`, or else the last one, and require it to be in range."""
    length = sequence.length
    position = op.scalar("position", length if past_the_end and length is not None else -1)
    if length is not None and op.is_counter(position):
        fits = all_of(ge(position, -length), lt(position, length + past_the_end))
        need = "a position in the sequence, but gets {} for a length of {}"
        if not op.require(fits, need, position, length, code=INDEX_RANGE):
            return op.unknown()
    return position


@rule("SequenceEmpty", ranges=selections.joined)
def empty(op: Op, *, dtype: int = DType.FLOAT) -> SequenceType:
    return _of([], DType.of(dtype))


@rule("SequenceConstruct", ranges=selections.joined)
def construct(op: Op, first: TensorShape, *others: TensorShape) -> SequenceType:
    return _of([first, *others], first.dtype)


@rule("SequenceInsert", containers=True, ranges=selections.inserted)
def insert(op: Op, kind: Type, tensor: TensorShape, position: Type | None = None) -> SequenceType:
    sequence = _sequence(kind)
    op.require_dtype(tensor, innermost(sequence).dtype, name="new element")
    at, items = _position(op, sequence, past_the_end=1), _items(sequence)
    if items is not None and isinstance(at, int):
        return _of([*items[:at], tensor, *items[at:]], tensor.dtype)
    element = tensor if sequence.length == 0 else common([sequence.element, tensor])
    return SequenceType(element, None if sequence.length is None else sequence.length + 1)


@rule("SequenceErase", containers=True, ranges=selections.unchanged)
def erase(op: Op, kind: Type, position: Type | None = None) -> SequenceType:
    sequence = _sequence(kind)
    at, items = _position(op, sequence), _items(sequence)
    if items is not None and isinstance(at, int):
        del items[at]
        return _of(items, innermost(sequence).dtype)
    return SequenceType(sequence.element, None if sequence.length is None else sequence.length - 1)


@rule("SequenceAt", containers=True, ranges=selections.unchanged)
def element_at(op: Op, kind: Type, position: Type) -> Type:
    sequence = _sequence(kind)
    at = _position(op, sequence)
    return (
        sequence.items[at] if sequence.items and isinstance(at, int) else _any_element(op, sequence)
    )


@rule("SequenceLength", containers=True, ranges=selections.counts)
def length_of(op: Op, kind: Type) -> Value:
    length = _sequence(kind).length
    return Value(TensorShape((), DType.INT64), (op.fresh() if length is None else length,))


@rule("SplitToSequence", ranges=selections.unchanged)
def split_to_sequence(
    op: Op, x: TensorShape, split: TensorShape | None = None, *, axis: int, keepdims: int
) -> SequenceType:
    op.require_rank(split, 0, 1, name="split")
    if not x.has_rank or (split and not split.has_rank):
        return SequenceType(TensorShape(None, x.dtype))
    axis = op.axis(axis, x)
    whole = x[axis]
    if split is None:
        return SequenceType(reduced(x, [axis], keepdims != 0), whole)
    if split.is_scalar:
        size = op.scalar("split")
        if not op.require(ge(size, 1), "split sizes of 1 or more", size, code=INVALID_OPERAND):
            return SequenceType(TensorShape(None, x.dtype))
        count = ceildiv(whole, size)
        if not keepdims:
            op.warn("drops the axis, though by the spec 'keepdims' is ignored with a split")
            is_single = any_of(eq(size, 1), eq(whole, 1), eq(x.elements(), 0))
            op.require(
                is_single, "split sizes of 1 when 'keepdims' is 0", size, code=INVALID_OPERAND
            )
            return SequenceType(reduced(x, [axis], keepdims), count)
        if isinstance(count, int) and 0 < count <= _MOST_ITEMS:
            sizes: Sequence[Dim] = [*[size] * (count - 1), whole - size * (count - 1)]
            return _of([x.with_dim(axis, size) for size in sizes], x.dtype)
        is_even = op.proves(divisible(whole, size))
        return SequenceType(x.with_dim(axis, size if is_even else VARIES), count)
    if (given := op.ints("split")) is None:
        span = (value := op.value("split")) and value.span
        if not span or span.low != span.high:
            return SequenceType(x.with_dim(axis, VARIES), split[0])
        op.require(eq(span.low * split[0], whole), _ADD_UP, whole, code=DIM_MISMATCH)
        return SequenceType(x.with_dim(axis, span.low), split[0])
    require_sizes(op, given, "a split")
    op.require(eq(total(given), whole), _ADD_UP, whole, code=DIM_MISMATCH)
    return _of([x.with_dim(axis, size) for size in given], x.dtype)


@rule("ConcatFromSequence", containers=True, ranges=selections.unchanged)
def concat_from_sequence(op: Op, kind: Type, *, axis: int, new_axis: int) -> TensorShape:
    sequence = _sequence(kind)
    length = op.fresh(1) if sequence.length is None else sequence.length
    op.require(ge(length, 1), "a sequence that is not empty", length)
    element = innermost(sequence)
    if not element.has_rank:
        return element
    axis = op.axis(axis, element.rank + bool(new_axis))
    if sequence.items:
        ones = [1] * bool(new_axis)
        return concat(
            op, *(x.with_dims(*x[:axis], *ones, *x[axis:]) for x in sequence.items), axis=axis
        )
    dims = list(innermost(_any_element(op, sequence)))
    for index, size in enumerate(element):
        if size is VARIES and (new_axis or index != axis):
            is_even = any_of(eq(dims[index], op.fresh()), eq(length, 1))
            op.require(is_even, "tensors of equal sizes on the other axes", code=DIM_MISMATCH)
    if new_axis:
        dims.insert(axis, length)
    elif element[axis] is not VARIES:
        dims[axis] *= length
    return element.with_dims(*dims)


def _map_control(node: Node, value: ValueOf) -> Control:
    if (body := node.bodies.get("body")) is None:
        return Control.undescribed(node)
    first = value(node.inputs[0]).type
    length = first.length if isinstance(first, SequenceType) else None
    return Control(
        repeats=True,
        trips=None if length is None else Trips(length),
        entries=[Transfer(body, *pair) for pair in zip(node.inputs, arguments(body))],
        exits=returns(node, [body]),
    )


@rule("SequenceMap", containers=True, control=_map_control)
def sequence_map(op: Op, first: Type, *others: Type) -> list[SequenceType]:
    kinds = [_sequence(first), *others]
    body = Subgraph(op, "body", len(kinds), op.output_count)
    lengths = [kind.length for kind in kinds if isinstance(kind, SequenceType)]
    length = next((known for known in lengths if known is not None), None)
    for other in lengths:
        if length is not None and other is not None:
            op.require(le(length, other), "sequences as long as the first", length, other)
    elements = [
        _any_element(op, kind) if isinstance(kind, SequenceType) else kind for kind in kinds
    ]
    own = [*(_symbols(elements) - _symbols(kinds))]
    entered = ge(op.fresh() if length is None else length, 1)
    run = body.run(entered, elements, own)
    body.adopt(run)
    results = (
        map_dims(output.type, lambda d: d if run.is_invariant(d) else VARIES)
        for output in run.outputs
    )
    return [SequenceType(result, length) for result in results]


def _symbols(kinds: Sequence[Type]) -> frozenset[Symbol]:
    return symbols_of(*(dim for shape in map(innermost, kinds) if shape.has_rank for dim in shape))


@rule("Optional", containers=True, ranges=selections.unchanged)
def optional(op: Op, value: Type | None = None) -> OptionalType:
    if value is not None:
        return OptionalType(value, present=True)
    if not op.has("type"):
        op.fail("an input or the attribute 'type'")
    return OptionalType(fixed_type(op.attribute("type")), present=False)


@rule("OptionalHasElement", containers=True)
def has_element(op: Op, value: Type | None = None) -> Value:
    present = value.present if isinstance(value, OptionalType) else value is not None
    is_known = present is not None and value != UNKNOWN
    return Value(TensorShape((), DType.BOOL), (int(bool(present)),) if is_known else None)


@rule("OptionalGetElement", containers=True, ranges=selections.unchanged)
def get_element(op: Op, value: Type) -> Type:
    if not isinstance(value, OptionalType):
        return value
    op.require(value.present is not False, "an optional that is not empty", code=INVALID_OPERAND)
    if isinstance(value.element, TensorShape):
        return _any_element(op, SequenceType(value.element))
    return value.element
