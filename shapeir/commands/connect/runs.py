"""The runs that make up a chain, and the names that their inputs and dims have in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from onnx import ValueInfoProto

from shapeir.commands.connect.connections import Connection, Member, running_order, split_model
from shapeir.dims import Symbol
from shapeir.errors import OptionError
from shapeir.graph.attributes import text
from shapeir.graph.declarations import input_types
from shapeir.graph.loading import FIRST_IR_WITH_DEFAULTS
from shapeir.tensor.containers import VARIES, innermost
from shapeir.wording import listed

_NEXT = "next:"


class DynamicAxis(NamedTuple):
    input: str
    axis: int
    dim: str


@dataclass(frozen=True, eq=False)
class Stage:
    """One run of a model. A model that feeds itself has two: a step, and the next."""

    member: Member
    is_next: bool = False
    feeds: dict[str, tuple["Stage", str]] = field(default_factory=dict)  # by input

    @property
    def label(self) -> str:
        return self.member.label + " (next step)" * self.is_next

    def output(self, name: str) -> str:
        """Return the name that one of its outputs has in the chain."""
        return f"{self.member.label}:{_NEXT * self.is_next}{name}"

    @cached_property
    def stored(self) -> Sequence[str]:
        graph = self.member.file.proto.graph
        tensors = (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))
        return [text(tensor.name) for tensor in tensors]

    @cached_property
    def inputs(self) -> Mapping[str, ValueInfoProto]:
        model = self.member.file.proto
        constant = {*self.stored} - {*self.feeds}
        has_defaults = model.ir_version >= FIRST_IR_WITH_DEFAULTS
        values = {text(value.name): value for value in model.graph.input}
        return {name: values[name] for name in values if has_defaults or name not in constant}

    @cached_property
    def axes(self) -> Sequence[DynamicAxis]:
        """The dynamic axes of its inputs, with those of the inputs that are left first."""
        shapes = zip(self.inputs, map(innermost, input_types([*self.inputs.values()])))
        found = (
            DynamicAxis(name, axis, dim.name)
            for name, shape in shapes
            if shape.has_rank
            for axis, dim in enumerate(shape)
            if isinstance(dim, Symbol) and dim is not VARIES
        )
        return sorted(found, key=lambda axis: axis.input in self.feeds)


Owned = tuple[Stage, str]
"""An input or a dim, by its name in one stage."""


def stages_of(members: Sequence[Member], connections: Sequence[Connection]) -> list[Stage]:
    """Return the stages in the order that they run. Later models read a model's last step."""
    stages: list[Stage] = []
    last: dict[Member, Stage] = {}
    for member in running_order(members, connections):
        own = [link for link in connections if link.target is member]
        feeds = {
            link.input: (last[link.source], link.output) for link in own if link.source in last
        }
        stages.append(first := Stage(member, feeds=feeds))
        if state := {link.input: (first, link.output) for link in own if link.source is member}:
            stages.append(Stage(member, True, feeds | state))
        last[member] = stages[-1]
    return stages


class Namespace:
    """Names for the inputs, or the dims, of a chain. One that two models use gets its model's."""

    def __init__(self, owned: Iterable[Owned], same: Mapping[Owned, Owned] | None = None) -> None:
        same = same or {}
        roots = [key for key in dict.fromkeys(owned) if key not in same]
        uses = Counter(map(_bare, roots))
        self.names = {
            key: _bare(key) if uses[_bare(key)] == 1 else key[0].output(key[1]) for key in roots
        }
        self.names |= {key: self.names[root] for key, root in same.items()}

    def resolve(self, spelt: str, members: Sequence[Member]) -> str:
        """Return the chain's name for `NAME` or `MODEL:NAME`. An unknown one is left as it is."""
        if spelt in self.names.values():
            return spelt
        found = [*dict.fromkeys(self._meanings(spelt, members))]
        if len(found) > 1:
            raise OptionError(f"several models have '{spelt}': write {listed(found, 'or')}")
        return found[0] if found else spelt

    def _meanings(self, spelt: str, members: Sequence[Member]) -> Iterator[str]:
        qualified = split_model(spelt, members)
        for key, name in self.names.items():
            if _bare(key) == spelt or (key[0].member, _bare(key)) == qualified:
                yield name


def _bare(key: Owned) -> str:
    stage, name = key
    return _NEXT * stage.is_next + name
