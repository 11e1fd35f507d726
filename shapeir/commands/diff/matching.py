"""Putting a new model's formulas in terms of the old one's dims, by position and never by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.contract import Clause
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.commands.diff.interface import fits
from shapeir.commands.diff.release import Release
from shapeir.dims import Condition, Dim, Origin, Symbol, bounds, eq, symbol
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.tensor import MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES


@dataclass(frozen=True)
class Pair:
    """One place in an input or an output, and its dim in each model."""

    tensor: str
    place: str  # such as "axis 1"
    old: Dim
    new: Dim


def pairs(tensor: str, old: Type, new: Type) -> Iterator[Pair]:
    """Yield the dims of two types that fit each other, place by place."""
    while not (isinstance(old, TensorShape) or isinstance(new, TensorShape)):
        if isinstance(old, SequenceType) and isinstance(new, SequenceType):
            lengths = [VARIES if kind.length is None else kind.length for kind in (old, new)]
            yield Pair(tensor, "the length", *lengths)
        old, new = (
            kind.value if isinstance(kind, MapType) else kind.element for kind in (old, new)
        )
    if isinstance(old, TensorShape) and isinstance(new, TensorShape):
        dims = zip(old, new) if old.has_rank and new.has_rank else ()
        yield from (Pair(tensor, f"axis {axis}", *both) for axis, both in enumerate(dims))


def as_called(old: Release, new: Inference) -> Inference:
    """Return the new model with the inputs, ranks, values and empty caches of the old one."""
    shapes: dict[str, tuple[IntegerSet | None, ...]] = {}
    dims: dict[str, IntegerSet] = {}
    for name, shape in old.shapes_at({}).items():
        declared = new.declared.get(name)
        if isinstance(declared, TensorShape) and not declared.has_rank:
            shapes[name] = (None,) * len(shape)
        elif isinstance(declared, TensorShape) and declared.rank == len(shape):
            for pair in pairs(name, old.terms.inputs[name], declared):
                name_of_new = pair.new.name if isinstance(pair.new, Symbol) else ""
                domain = old.terms.domains.get(pair.old) if isinstance(pair.old, Symbol) else None
                # A step has simplified the old formulas, and must do the same to the new ones.
                if name_of_new and domain and domain.period > 1:
                    dims.setdefault(name_of_new, domain)
                elif bounds(pair.old)[0] == 0 < bounds(new.dims.get(name_of_new, 0))[0]:
                    dims.setdefault(name_of_new, IntegerSet(0))
    values = {
        name: numbers
        for name, numbers in old.values.items()
        if name in new.declared and fits(old.terms.inputs[name], new.declared[name])
    }
    replaced = (old.terms.inputs.keys() - old.terms.optional) | old.elements.keys()
    defaults = (node.outputs[0] for node in new.graph.declared if node in new.graph.stored)
    optionals = (name for name, kind in new.declared.items() if isinstance(kind, OptionalType))
    sizes = Sizes(
        shapes,
        dims,
        values,
        may_be_padded=not old.knows_data,
        fed=tuple(name for name in defaults if name in replaced),
        omitted=tuple(name for name in optionals if name not in old.terms.inputs),
    )
    return new if sizes == Sizes() else new.replay(sizes)


class Matching:
    """What each symbol of the new model is called in the old one."""

    def __init__(self, old: Release, new: Release, shared: Sequence[str]) -> None:
        """Match the dims and the elements of the `shared` inputs."""
        self._images: dict[Symbol, Dim] = {}
        self._taken: set[Symbol] = set()
        self.declarations: list[Clause] = []  # what the new inputs ask of the old dims
        for name in shared:
            found = [*pairs(name, old.terms.inputs[name], new.terms.inputs[name])]
            elements = zip(old.elements.get(name, ()), new.elements.get(name, ()))
            for pair in (*found, *(Pair(name, "its value", *both) for both in elements)):
                self._match(pair)

    def _match(self, pair: Pair) -> None:
        if isinstance(pair.new, Symbol) and pair.new not in self._images:
            if pair.new is not VARIES:
                self._images[pair.new] = pair.old
            return
        wanted = self.dim(pair.new)
        if (condition := eq(pair.old, wanted)) is not True:
            need = f"{pair.place} of '{pair.tensor}' to be {wanted}"
            self.declarations.append(Clause(condition, f"input:{pair.tensor}", need))

    @property
    def by_name(self) -> Mapping[str, Dim]:
        """The old dim for the name of each new input dim."""
        inputs = (unknown for unknown in self._images if unknown.origin is Origin.INPUT)
        return {unknown.name: self._images[unknown] for unknown in inputs}

    def dim(self, dim: Dim) -> Dim:
        return Substitution(self._image)(dim)

    def condition(self, condition: Condition) -> Condition:
        return Substitution(self._image).condition(condition)

    def _image(self, unknown: Symbol) -> Dim:
        if unknown in self._images or unknown is VARIES:
            return self._images.get(unknown, unknown)
        # The mark keeps it apart from an old symbol that happens to have its name.
        origin = max(unknown.origin, Origin.VALUE)
        return symbol(f"{unknown.name}'", int(unknown.bounds[0]), origin=origin)

    def unify(self, old: frozenset[Symbol], new: frozenset[Symbol]) -> None:
        """Take the sizes that data decides in one place of each model to be the same ones."""
        theirs = _in_order(filter(_is_inner, old - self._taken))
        ours = _in_order(filter(_is_inner, new.difference(self._images)))
        if [unknown.origin for unknown in theirs] == [unknown.origin for unknown in ours]:
            self._images.update(zip(ours, theirs))
            self._taken.update(theirs)


def _is_inner(unknown: Symbol) -> bool:
    return unknown.origin > Origin.VALUE and unknown is not VARIES


def _in_order(symbols: Iterator[Symbol]) -> list[Symbol]:
    return sorted(symbols, key=lambda unknown: (unknown.origin, len(unknown.name), unknown.name))
