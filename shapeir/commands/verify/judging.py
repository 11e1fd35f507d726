"""Holding the shapes of one run against their formulas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from shapeir.commands.verify.probes import ENTER, Probe
from shapeir.dims import Dim, Origin, eq, le, origin_of
from shapeir.dims.facts import Facts
from shapeir.dims.substitution import Substitution
from shapeir.tensor import SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES
from shapeir.tensor.notation import format_dims


@dataclass(frozen=True)
class Mismatch:
    probe: Probe
    phrase: str  # follows the tensor's name


class Judge:
    """Knows the input dims of one run, and learns the sizes that data decides as they show."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._at_sizes = Substitution.of(sizes)
        self._facts = [Facts()]  # what is learnt in an iteration of a loop ends with it
        self._wrong: set[str] = set()
        self.compared: set[str] = set()

    def mismatches(
        self, records: Iterable[tuple[Probe, tuple[int, ...]] | int]
    ) -> Iterator[Mismatch]:
        """Yield the tensors that differ from their formulas, but not those that follow."""
        for record in records:
            if record == ENTER:
                self._facts.append(self._facts[-1].copy())
            elif isinstance(record, int):
                self._facts.pop()
            else:
                yield from self._judge(*record)

    def _judge(self, probe: Probe, actual: tuple[int, ...]) -> Iterator[Mismatch]:
        node, dims = probe.node, _formulas(probe.type)
        results = (tensor for body in node.bodies.values() for tensor in body.outputs)
        follows = bool(self._wrong) and not self._wrong.isdisjoint((*node.inputs, *results))
        if dims is None or follows:
            self._wrong.update([probe.tensor] if follows else ())
            return
        self.compared.add(probe.tensor)
        expected = [self._facts[-1].simplify(self._at_sizes(dim)) for dim in dims]
        if len(dims) == len(actual) and all(map(self._fits, dims, actual)):
            return
        self._wrong.add(probe.tensor)
        said = format_dims(dims)
        if expected != [*dims]:
            said += f", which is {format_dims(expected)} here"
        what = "has the length" if isinstance(probe.type, SequenceType) else "is"
        yield Mismatch(probe, f"{what} {format_dims(actual)}, but was inferred as {said}")

    def _fits(self, formula: Dim, size: int) -> bool:
        dim = self._at_sizes(formula)
        if isinstance(dim, int):
            return dim == size
        if VARIES in dim.symbols or origin_of(dim) is Origin.FAULT:
            return True
        limits = (le(part, self._at_sizes(part.at_most)) for part in dim.symbols if part.at_most)
        return all(map(self._facts[-1].assume, (eq(dim, size), *limits)))


def _formulas(kind: Type) -> tuple[Dim, ...] | None:
    if isinstance(kind, SequenceType):
        return None if kind.length is None else (kind.length,)
    return kind.dims if isinstance(kind, TensorShape) and kind.has_rank else None
