"""What the elements of each tensor are made from: constants, sizes, random numbers or inputs.

It says what they may depend on. A product with 0 still counts as depending on its other factor.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from functools import cached_property, reduce
from operator import or_

from shapeir.dims import Origin, symbols_of
from shapeir.graph import Body, Node
from shapeir.inference import Trait
from shapeir.inference.control import arguments
from shapeir.inference.definitions import Definitions

# The sources of a tensor are the bits of one integer, so joining them is one cheap step.
_SIZES, _RANDOM, _TRIP, _FIRST_INPUT = 1, 2, 4, 8


class Dependence:
    """The sources of every tensor, found in one walk."""

    def __init__(
        self, model: Definitions, inputs: Iterable[str], fixed: Container[str] = ()
    ) -> None:
        """The `fixed` tensors are known to hold one value, whatever they are computed from."""
        self._model, self._fixed = model, fixed
        self._names = list(inputs)
        self._inputs = {name: _FIRST_INPUT << index for index, name in enumerate(self._names)}
        self._sources = dict(self._inputs)
        self._plain: dict[Hashable, bool] = {}  # by operation
        self._walk(model.graph.main)

    def is_constant(self, tensor: str) -> bool:
        """Return whether a tensor is the same in every run, and in every trip of a loop."""
        return not self._sources.get(tensor)

    def is_from_sizes(self, tensor: str) -> bool:
        """Return whether the sizes of the inputs decide a tensor. That holds for a constant too."""
        return not self._sources.get(tensor, 0) & ~_SIZES

    def is_random(self, tensor: str) -> bool:
        """Return whether two runs on the same inputs may give a tensor other values."""
        return bool(self._sources.get(tensor, 0) & _RANDOM)

    def is_from_data(self, tensor: str) -> bool:
        """Return whether a tensor depends on the values of any input."""
        return self._sources.get(tensor, 0) >= _FIRST_INPUT

    def depends_on(self, tensor: str, name: str) -> bool:
        """Return whether a tensor depends on the values of one input."""
        return bool(self._sources.get(tensor, 0) & self._inputs.get(name, 0))

    def depends_only_on(self, tensor: str, name: str) -> bool:
        """Return whether a tensor depends on the values of one input, and of no other."""
        return self._sources.get(tensor, 0) & -_FIRST_INPUT == self._inputs.get(name)

    def inputs(self, tensor: str) -> list[str]:
        """Return the inputs on whose values a tensor depends, in the model's order."""
        bits, found = self._sources.get(tensor, 0) // _FIRST_INPUT, []
        while bits:
            lowest = bits & -bits
            found.append(self._names[lowest.bit_length() - 1])
            bits ^= lowest
        return found

    def reaches_several_outputs(self, name: str) -> bool:
        """Return whether more than one output of the model depends on the values of an input."""
        return bool(self._shared_by_outputs & self._inputs.get(name, 0))

    @cached_property
    def _shared_by_outputs(self) -> int:
        seen = shared = 0
        for output in {*self._model.graph.main.outputs}:
            sources = self._sources.get(output, 0)
            shared |= seen & sources
            seen |= sources
        return shared

    def _walk(self, body: Body) -> None:
        model, sources, plain = self._model, self._sources, self._plain
        for node in body.nodes:
            if node.bodies:
                self._through_bodies(node)
                continue
            if (is_plain := plain.get(node.operation)) is None:
                is_plain = plain[node.operation] = model.only_reads_data(node)
            found = 0
            if is_plain:
                for name in node.inputs:
                    found |= sources.get(name, 0)
            else:
                found = self._of_node(node)
            for name in node.outputs if found else ():
                if name:
                    sources[name] = found & _SIZES if name in self._fixed else found

    def _of_node(self, node: Node) -> int:
        found = _RANDOM if Trait.RANDOM in self._model.traits(node) else 0
        measured = self._model.measured_slots(node)
        for slot, name in enumerate(node.inputs):
            found |= self._of_shape(name) if slot in measured else self._sources.get(name, 0)
        return found

    def _of_shape(self, tensor: str) -> int:
        """Return the sources of a tensor's shape."""
        everything = self._sources.get(tensor, 0)
        shape = self._model.value(tensor).shape
        if not shape.has_rank:
            return everything and everything | _SIZES
        found = 0
        for symbol in symbols_of(*shape.dims):
            found |= _SIZES if symbol.origin is Origin.INPUT else everything | _SIZES
        return found

    def _through_bodies(self, node: Node) -> None:
        flow, sources = self._model.control, self._sources
        control, bodies = flow.of(node), flow.bodies(node)
        names = [name for body in bodies for name in arguments(body)]
        known = None
        while known != (found := [self._arriving(name, node) | _TRIP for name in names]):
            sources.update(zip(names, found))
            known = found
            for body in bodies:
                self._walk(body)
        decided = self._joined(control.deciders)
        if Trait.RANDOM in self._model.own_traits(node):
            decided |= _RANDOM
        for name in filter(None, node.outputs):
            output = 0 if name in self._fixed else self._arriving(name, node) | decided
            sources[name] = output if node.owner else output & ~_TRIP

    def _arriving(self, tensor: str, owner: Node) -> int:
        """Return the sources of a tensor that the node with bodies fills."""
        flow = self._model.control
        if not flow.of(owner).is_described:
            return self._joined(flow.of(owner).deciders)
        return self._joined(transfer.source for transfer in flow.into(tensor))

    def _joined(self, tensors: Iterable[str]) -> int:
        return reduce(or_, (self._sources.get(name, 0) for name in tensors), 0)
