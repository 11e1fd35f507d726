"""Where an operator takes each axis of its inputs, and what kind of operator it is.

Axes with the same label line up, as in an Einsum. Most operators say all of it in one line:

    "n c ~s..., *, * -> n _ ~s..."

| Token | Meaning |
|---|---|
| `n` | Each slice along the axis is worked on alone and in the same way. A size of 1 broadcasts |
| `~s` | The axis stays, but its slices are combined, or their positions matter |
| `_`, or a label that no output has | In an input it is reduced. A `_` in an output is a new axis |
| A label that no input has | The output is the same all along the axis, as after Expand |
| `v@1` | The values of input 1 pick positions on the axis, to read, or to write if it stays |
| `~v@1` | They pick positions too, but the slices are combined as well |
| `...`, `s...`, `~s...`, `_...` | Any number of such axes, which line up from the last |
| `*` | A whole tensor of which no axis lines up. That is the default for one that is left out |
| `#` | An input that only gives sizes or axes. All of its effect shows in the shapes and this map |
| `-` | An input of which only the shape or the type is read |
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, Flag, IntEnum, auto
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from operator import mul
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from shapeir.dims import Dim


class Trait(Flag):
    """What kind of operator it is."""

    NONE = 0
    ELEMENTWISE = auto()  # its axes are `... -> ...`, unless it says otherwise
    COPIES = auto()  # each element of an output is an element of an input, or padding
    VIEW = auto()  # the first output has the elements of the first input, in the same order
    RANDOM = auto()  # two runs may differ
    SEARCH = auto()  # the data decides how many results there are, and there may be none
    CHANNELS_FIRST = (
        auto()
    )  # on axis 1 of the first input and output, unless `channels_last` is set
    CHANNELS_LAST = auto()
    ALONG_AXES = auto()  # it takes any rank, and treats alike all axes but its `axis` or `axes`
    BROADCASTS = auto()  # an axis of size 1 serves any size, though it is not elementwise
    POSITIONS = auto()  # the last output holds positions on the axes that it does not keep
    TAKES_SIZES = auto()  # the last input of the operator gives the sizes of the output
    CASTS = auto()  # the output has the numbers of the first input, in a type that the node gives

    if not TYPE_CHECKING:  # these are asked of every node, and Flag works each answer out anew
        __hash__ = object.__hash__
        __and__, __or__, __contains__ = map(cache, (Flag.__and__, Flag.__or__, Flag.__contains__))


class Use(IntEnum):
    """How the positions on an axis relate to those on the axes that it lines up with."""

    KEPT = 0
    SHIFTED = 1  # index `i` lies at position `start + step * i`
    REPEATED = 2  # an output axis that holds several whole copies
    MIXED = 3
    INDEXED = 4


class Whole(Enum):
    """A tensor that is not described axis by axis."""

    DATA = "*"
    SIZES = "#"
    SHAPE = "-"


@dataclass(frozen=True, slots=True)
class Axis:
    """One axis of an input or an output."""

    label: Hashable = None  # None lines up with nothing
    use: Use = Use.KEPT
    start: Dim = 0
    step: Dim = 1  # other than 1 only in an output
    by: int | None = None  # the input that holds the indices
    column: int | None = None  # the place on that input's last axis, if it holds tuples


Term: TypeAlias = Sequence[Axis] | Whole


class Link(NamedTuple):
    """An input axis that lines up with an output axis.

    If it is `SHIFTED`, index `j` of the output is index `start + step * j` of the input.
    """

    input: int
    axis: int
    output: int
    to: int
    use: Use
    start: Dim = 0
    step: Dim = 1


class Alignment(NamedTuple):
    """The axes that line up with some axes of an input, in each input and output that has any.

    They are None in a tensor that does not keep their slices apart.
    """

    inputs: Mapping[int, tuple[int, ...] | None]
    outputs: Mapping[int, tuple[int, ...] | None]


@dataclass(frozen=True)
class AxisMap:
    """A term for each input and output of one node."""

    inputs: Sequence[Term]
    outputs: Sequence[Term]
    _aligned: dict[Hashable, Alignment | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def input(self, slot: int) -> Term:
        return self.inputs[slot] if slot < len(self.inputs) else Whole.DATA

    def output(self, slot: int) -> Term:
        return self.outputs[slot] if slot < len(self.outputs) else Whole.DATA

    def targets(self, slot: int, axis: int) -> Sequence[Link]:
        """Return where an input axis goes. There is no link to an output that reduces it."""
        return self._links[0].get((slot, axis), ())

    def sources(self, slot: int, axis: int) -> Sequence[Link]:
        """Return where an output axis comes from. There is no link if it is new."""
        return self._links[1].get((slot, axis), ())

    def lined_up(self, slot: int, axes: range) -> Alignment | None:
        """Return what some axes of one input meet, or None if the node combines their slices."""
        if (slot, axes) not in self._aligned:
            term = self.input(slot)
            labels = [] if isinstance(term, Whole) else [term[axis].label for axis in axes]
            found = Alignment(_labelled(self.inputs, labels), _labelled(self.outputs, labels))
            self._aligned[slot, axes] = (
                found if None not in labels and found.inputs.get(slot) else None
            )
        return self._aligned[slot, axes]

    @cached_property
    def links(self) -> Sequence[Link]:
        ends: dict[Hashable, list[tuple[int, int, Axis]]] = {}
        for slot, index, axis in _labelled_axes(self.outputs):
            ends.setdefault(axis.label, []).append((slot, index, axis))
        return [
            Link(slot, index, output, to, max(a.use, b.use), b.start - a.start, b.step)
            for slot, index, a in _labelled_axes(self.inputs)
            for output, to, b in ends.get(a.label, ())
        ]

    @cached_property
    def joined(self) -> Sequence[Link]:
        """The axes of several inputs that lie end to end on one output axis, as in a Concat."""
        shifted = [link for link in self.links if link.use is Use.SHIFTED]
        return shifted if len({link.input for link in shifted}) > 1 else ()

    @cached_property
    def _links(self) -> tuple[Mapping[tuple[int, int], Sequence[Link]], ...]:
        forward: dict[tuple[int, int], list[Link]] = {}
        backward: dict[tuple[int, int], list[Link]] = {}
        for link in self.links:
            forward.setdefault((link.input, link.axis), []).append(link)
            backward.setdefault((link.output, link.to), []).append(link)
        return forward, backward


def _labelled(terms: Sequence[Term], labels: list[Hashable]) -> dict[int, tuple[int, ...] | None]:
    found: dict[int, tuple[int, ...] | None] = {}
    for slot, term in enumerate(terms):
        if isinstance(term, Whole):
            continue
        held = [at for label in labels for at, axis in enumerate(term) if axis.label == label]
        if held:
            kept = {term[at].label for at in held if term[at].use is Use.KEPT}
            found[slot] = tuple(held) if len(kept) == len(held) else None
    return found


def _labelled_axes(terms: Iterable[Term]) -> Iterator[tuple[int, int, Axis]]:
    for slot, term in enumerate(terms):
        for index, axis in enumerate(() if isinstance(term, Whole) else term):
            if axis.label is not None:
                yield slot, index, axis


def numbered(rank: int, mixed: Iterable[int] = ()) -> list[Axis]:
    """Return axes that are labelled 0, 1 and so on, and are all kept but those that are `mixed`."""
    axes = [*_numbered(rank)]
    for index in mixed:
        axes[index] = Axis(index % rank, Use.MIXED)
    return axes


@lru_cache(maxsize=64)
def _numbered(rank: int) -> tuple[Axis, ...]:
    return tuple(map(Axis, range(rank)))


def regrouped(old: Sequence[Dim], new: Sequence[Dim]) -> AxisMap:
    """Return the map of a view. Only the axes that it neither splits nor merges line up.

    Such an axis keeps its size, and the number of elements that stand before it.
    """

    def places(dims: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
        return [*zip(accumulate(dims, mul, initial=1), dims)]

    source, result = places(old), places(new)
    whole = {(before, dim) for before, dim in {*source} & {*result} if dim != 1 and before != 0}

    def term(found: Sequence[tuple[Dim, Dim]]) -> list[Axis]:
        return [Axis(place if place in whole else None) for place in found]

    return AxisMap([term(source), Whole.SIZES], [term(result)])


_TOKEN = re.compile(r"(~?)([A-Za-z]\w*|_|(?=\.))(\.\.\.)?(?:@(\d+))?")


class _Pattern(NamedTuple):
    """A term whose `...`, if it has one, is not yet fitted to a rank."""

    before: tuple[Axis, ...]
    rest: Axis | None = None
    after: tuple[Axis, ...] = ()

    def fitted(self, rank: int) -> Term | None:
        spare = rank - len(self.before) - len(self.after)
        if self.rest is None or spare < 0:
            return None if spare else self.before
        name = self.rest.label
        rest = (replace(self.rest, label=name and (name, -n)) for n in range(spare, 0, -1))
        return (*self.before, *rest, *self.after)


@lru_cache(maxsize=1024)
def parse_axes(notation: str) -> tuple[Sequence[_Pattern | Whole], ...]:
    """Return the patterns of the inputs and of the outputs, or raise `ValueError`."""
    sides = notation.split("->")
    if len(sides) != 2:
        raise ValueError(f"the axes '{notation}' need one '->', as in 'n c -> c n'")
    return tuple([_pattern(term.split(), notation) for term in side.split(",")] for side in sides)


def vet_axes(answer: object) -> None:
    """Raise an error unless an `axes` function has returned the notation, a map or None."""
    if isinstance(answer, str):
        parse_axes(answer)
    elif isinstance(answer, AxisMap):
        for term in (*answer.inputs, *answer.outputs):
            if not isinstance(term, Whole) and not all(isinstance(axis, Axis) for axis in term):
                raise TypeError(f"a term must be a Whole or a list of Axis, not {term!r}")
    elif answer is not None:
        raise TypeError(f"the axes must be a string, an AxisMap or None, not {answer!r}")


def _pattern(tokens: Sequence[str], notation: str) -> _Pattern | Whole:
    if len(tokens) == 1 and tokens[0] in ("*", "#", "-"):
        return Whole(tokens[0])
    axes, rests = [], []
    for index, token in enumerate(tokens):
        if not (match := _TOKEN.fullmatch(token)):
            raise ValueError(f"cannot read '{token}' in the axes '{notation}'")
        mark, name, dots, by = match.groups()
        use = Use.MIXED if mark else Use.INDEXED if by else Use.KEPT
        axes.append(Axis(None if name == "_" else name or dots, use, by=int(by) if by else None))
        rests += [index] if dots else []
    if len(rests) > 1:
        raise ValueError(f"a term of the axes '{notation}' has more than one '...'")
    if not rests:
        return _Pattern(tuple(axes))
    return _Pattern(tuple(axes[: rests[0]]), axes[rests[0]], tuple(axes[rests[0] + 1 :]))


@lru_cache(maxsize=4096)
def fit_axes(
    notation: str, inputs: tuple[int | None, ...], outputs: tuple[int | None, ...]
) -> AxisMap | None:
    """Return the map for tensors of these ranks, or None if they do not fit the notation.

    A rank is None if the tensor is omitted. A last term of `...` also serves all later tensors.
    """
    sides = []
    for patterns, ranks in zip(parse_axes(notation), (inputs, outputs)):
        filler = patterns[-1] if patterns[-1] == _Pattern((), Axis("...")) else Whole.DATA
        terms: list[Term] = []
        for pattern, rank in zip((*patterns, *[filler] * len(ranks)), ranks):
            if rank is None or isinstance(pattern, Whole):
                terms.append(pattern if isinstance(pattern, Whole) else Whole.DATA)
            elif (term := pattern.fitted(rank)) is not None:
                terms.append(term)
            else:
                return None
        sides.append(terms)
    return AxisMap(*sides)
