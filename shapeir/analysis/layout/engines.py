"""An engine as a table of the nodes that it runs in a blocked layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from shapeir.collector import plugin_code
from shapeir.errors import PluginError
from shapeir.graph import Node
from shapeir.graph.wiring import Wiring
from shapeir.inference.values import Element
from shapeir.tensor import Layout, TensorShape

Slots: TypeAlias = Sequence[int] | None
"""The inputs that a blocked node reads in the engine's layout, or None if it runs plain."""


@dataclass(eq=False, repr=False, slots=True)
class Operand:
    """A tensor as an engine sees it. An omitted one has no name."""

    name: str
    shape: TensorShape
    is_constant: bool = False
    elements: tuple[Element, ...] | None = None  # of a small constant
    is_output: bool = False
    is_blocked: bool = False
    producer: Step | None = None
    readers: dict[Step, None] = field(default_factory=dict)
    merged_into: Operand | None = None  # what stands for it, once its producer is bypassed
    order: tuple[int, ...] = ()  # how the model's own tensor is a transpose of it, if it is

    @property
    def only_reader(self) -> Step | None:
        """The step that reads it, if nothing else needs it."""
        return next(iter(self.readers)) if len(self.readers) == 1 and not self.is_output else None


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """A node as an engine runs it, with any others that were fused into it."""

    node: Node
    operator: str  # its type, after its domain and a dot unless it is a standard one
    inputs: list[Operand]
    outputs: list[Operand]
    block: int  # the multiple that the engine rounds channels up to

    def start(self) -> Slots:
        """The rule for an operator that always runs blocked."""
        return (0,)

    def follow(self) -> Slots:
        """The rule for an operator that keeps the layout of its first input."""
        return (0,) if self.inputs[0].is_blocked else None

    def follow_all(self) -> Slots:
        """The rule for an operator that runs blocked if all its inputs are."""
        return range(len(self.inputs)) if all(x.is_blocked for x in self.inputs) else None

    def bypass(self, source: Operand) -> None:
        """Drop this step, as when it is fused into another. Its readers take `source` instead."""
        result = self.outputs[0]
        if source.producer and source.only_reader is self and source.order == result.order:
            source.name = result.name
        source.is_output |= result.is_output
        result.merged_into = source
        _WIRING.redirect(result, source, result.readers)
        self.drop()

    def set_inputs(self, inputs: list[Operand]) -> None:
        _WIRING.set_inputs(self, inputs)

    def drop(self) -> None:
        """Drop this step, whose outputs nothing needs."""
        self.set_inputs([])
        self.outputs = []


class _StepWiring(Wiring[Operand, Step]):
    def readers(self, tensor: Operand) -> dict[Step, None]:
        return tensor.readers


_WIRING = _StepWiring()


@dataclass(frozen=True, eq=False)
class Engine:
    """A layout, and a rule for each operator that can run in it. All others run plain.

    Before any rule, each table of `fusions` visits the steps in order. A fusion is given the last
    step of its pattern. An engine with the name of an earlier one adds its tables to that one.
    """

    name: str
    layout: Layout = Layout.NDARRAY
    rules: Mapping[str, Callable[[Step], Slots]] = field(default_factory=dict)
    fusions: Sequence[Mapping[str, Callable[[Step], None]]] = ()
    exit_order: tuple[int, ...] = ()  # a Transpose by this `perm` is itself the way out
    evidence: str = "it comes from a plugin"  # how far its rules can be trusted

    def choose(self, step: Step) -> frozenset[int] | None:
        """Return the inputs that `step` reads blocked, or None if it runs plain."""
        rule, shapes = self.rules.get(step.operator), (operand.shape for operand in step.outputs)
        if not (rule and all(x.has_rank and self.layout.fitted(x.dims, x.dtype) for x in shapes)):
            return None
        slots: object = self.apply(rule, step)
        if slots is None or isinstance(slots, list | tuple | range):
            return None if slots is None else frozenset(slots)
        raise PluginError(
            f"a rule of the engine {self.name} must return input slots or None, "
            f"but for {step.operator} it returned {slots!r}"
        )

    def apply(self, entry: Callable[[Step], object], step: Step) -> object:
        """Call an entry of one of its tables, which may come from a plugin."""
        with plugin_code(f"the engine {self.name} failed at {step.node.key}"):
            return entry(step)
