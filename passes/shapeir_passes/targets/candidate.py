"""The one interface for rules: a node as a target sees it when it decides whether to take it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapeir.plugin import Context, DType, Node, TensorShape, listed
from shapeir_passes.targets.calls import onnx_schema
from shapeir_passes.targets.codes import TARGET_LIMIT, TARGET_UNCHECKED
from shapeir_passes.targets.operands import Origins
from shapeir_passes.targets.survey import UNRANKED, UNTYPED, Objection

Slot: TypeAlias = int | str
"""An input, by its position or by the name that the spec gives it."""


class UndecidedError(Exception):
    """A rule needs something that is not known. The message says what."""


@dataclass(frozen=True)
class Candidate:
    """A node. Asking for a rank, a type or a value that is not known raises `UndecidedError`."""

    context: Context
    node: Node

    @property
    def origins(self) -> Origins:
        return self.context.analyses.get(Origins)

    def input(self, slot: Slot) -> str:
        """Return the name of an input, which is empty if it is omitted."""
        if isinstance(slot, int):
            return next(iter(self.node.inputs[slot:]), "")
        schema = onnx_schema(self.node.domain, self.node.op_type, self.node.opset)
        formals = zip(schema.inputs if schema else (), self.node.inputs)
        return next((tensor for formal, tensor in formals if formal.name == slot), "")

    def shape(self, slot: Slot = 0) -> TensorShape:
        return self.context.graph.shape(self.input(slot))

    def dtype(self, slot: Slot = 0) -> DType:
        if not (dtype := self.shape(slot).dtype):
            raise UndecidedError(UNTYPED.phrase)
        return dtype

    def dims(self, slot: Slot = 0) -> tuple[Any, ...]:
        """Return the dims of an input, or none if it is omitted."""
        return self.dims_of(name) if (name := self.input(slot)) else ()

    def dims_of(self, tensor: str) -> tuple[Any, ...]:
        if not (shape := self.context.graph.shape(tensor)).has_rank:
            raise UndecidedError(UNRANKED.phrase)
        return tuple(shape)

    def axis_dim(self, default: int) -> tuple[Any, ...]:
        """Return the dim of the first input that the attribute `axis` names, or none."""
        return self.dims()[self.node.attribute("axis", default) :][:1]

    @property
    def output_dims(self) -> tuple[Any, ...]:
        return self.dims_of(self.node.outputs[0])

    def varies(self, slot: Slot) -> bool:
        """Return whether an input is given and is not constant."""
        return bool(self.input(slot)) and self.input(slot) not in self.origins.constant

    def numbers(self, slot: Slot) -> list[Any]:
        """Return the elements of a constant input, and none for any other."""
        if (name := self.input(slot)) not in self.origins.constant or self.shape(slot).is_empty:
            return []
        if (array := self.context.graph.small_constant(name)) is not None:
            elements = array.ravel().tolist()
        else:
            elements = self.context.value(name).elements
        if elements is None or not all(isinstance(item, int | float) for item in elements):
            raise UndecidedError("the value of a constant operand is not known")
        return [*elements]

    def made_by(self, op_type: str, slot: int = 0) -> bool:
        producer = self.context.graph.producers.get(self.input(slot))
        return producer is not None and producer.op_type == op_type

    @property
    def readers(self) -> list["Candidate"]:
        nodes = self.context.graph.readers(self.node.outputs[0])
        return [Candidate(self.context, node) for node in nodes]

    @property
    def is_quantised(self) -> bool:
        """Whether it forms one unit with a DequantizeLinear before and a QuantizeLinear after."""
        data = self.node.inputs[: None if self.node.op_type in _ALL_INPUTS_ARE_DATA else 1]
        is_fed = all(self.made_by("DequantizeLinear", at) for at, name in enumerate(data) if name)
        return is_fed and {reader.node.op_type for reader in self.readers} == {"QuantizeLinear"}

    @property
    def unpacks_weights(self) -> bool:
        """Whether it is a DequantizeLinear of a constant, for layers whose data is quantised."""
        return (
            self.node.op_type == "DequantizeLinear"
            and not self.varies(0)
            and all(
                reader.made_by("DequantizeLinear") and reader.input(0) not in self.node.outputs
                for reader in self.readers
            )
        )

    def clip_range(self) -> tuple[float | None, float | None]:
        """Return the bounds of a Clip, with None for one that is absent or not constant."""
        low, high = (
            next(iter(self.numbers(slot)), self.node.attribute(name))
            for slot, name in ((1, "min"), (2, "max"))
        )
        return low, high

    def resize_modes(self) -> tuple[str, str, str]:
        """Return how a Resize interpolates, maps coordinates and rounds."""
        attribute = self.node.attribute
        return (
            attribute("mode", "nearest"),
            attribute("coordinate_transformation_mode", "half_pixel"),
            attribute("nearest_mode", "round_prefer_floor"),
        )

    def resized_axes(self) -> set[int]:
        """Return the axes to which a Resize gives another fixed size."""
        pairs = enumerate(zip(self.dims(), self.output_dims))
        return {axis for axis, pair in pairs if are_fixed(pair) and pair[0] != pair[1]}


_ALL_INPUTS_ARE_DATA = frozenset(
    ("Add", "Sub", "Mul", "Div", "Pow", "PRelu", "Min", "Max", "Concat", "Conv", "Gemm", "MatMul")
)

Rule: TypeAlias = Callable[[Candidate], Iterator[str]]
"""Yields what a node needs and lacks."""

Rules: TypeAlias = Mapping[str, tuple[Rule, ...]]
"""The rules of each operator, and under `EVERY_OPERATOR` those that a provider has for all."""

EVERY_OPERATOR = "*"


def breaches(candidate: Candidate, rules: Iterable[Rule]) -> Iterator[Objection]:
    """Yield what a node needs and lacks, and a doubt for each rule that cannot decide."""
    for rule in rules:
        try:
            for need in rule(candidate):
                yield Objection(TARGET_LIMIT, f"{candidate.node.op_type} needs {need}")
        except UndecidedError as undecided:
            yield Objection(TARGET_UNCHECKED, str(undecided))


def certain(candidate: Candidate, rules: Iterable[Rule]) -> Iterator[str]:
    """Yield what the rules say, and nothing for one that cannot decide."""
    for rule in rules:
        with suppress(UndecidedError):
            yield from rule(candidate)


def are_fixed(dims: tuple[Any, ...]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def one_of(name: str, given: str, *allowed: str) -> Iterator[str]:
    if given not in allowed:
        yield f"{name} to be {listed(allowed, 'or')}, not {given}"


def divides(size: int, scale: float) -> bool:
    """Return whether a scale below 1 shrinks a size by a whole factor of it."""
    factor = round(1 / scale) if 1e-9 < scale <= 1 else 0
    return factor > 0 and abs(factor * scale - 1) < 1e-6 and size % factor == 0


def two_inputs(candidate: Candidate) -> Iterator[str]:
    if (count := len(candidate.node.inputs)) != 2:
        yield f"2 inputs, not {count}"


def no_literal_zero(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("allowzero") and 0 in candidate.numbers(1):
        yield "a shape without 0 when allowzero is 1"


def no_negative_pads(candidate: Candidate) -> Iterator[str]:
    if any(pad < 0 for pad in candidate.numbers(1)):
        yield "pads that are not negative"


def row_bias(candidate: Candidate) -> Iterator[str]:
    """Ask that the C of a Gemm is one row, with a value for each column."""
    bias = candidate.dims(2)
    if candidate.input(2) and (bias[-1:] != candidate.output_dims[-1:] or bias[:-1] > (1,)):
        yield "C to be one row, with a value for each column"
