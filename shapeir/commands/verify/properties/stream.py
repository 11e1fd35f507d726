"""How a model with a state takes a sequence: what each input means, and where it may be cut."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import product
from math import lcm
from typing import Any

import numpy as np

from shapeir.analysis.masks import Marks, find_masks
from shapeir.analysis.states import WRITTEN_ONCE
from shapeir.commands.verify.properties.experiments import Subject
from shapeir.commands.verify.sessions import Tensors
from shapeir.dims import Dim, Symbol, symbols_of
from shapeir.dims.substitution import Substitution
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost
from shapeir.wording import listed

_CUTS = ((5, 1, 2, 9), (3, 1, 2, 4), (2, 1, 3), (1, 2, 1))
"""The lengths of the pieces in strides. The later ones are for models that take less."""

_SCALES = (1, 2, 3, 4, 8, 16, 64, 256, 1024)  # for models that need longer pieces
_LARGEST_STRIDE = 1 << 16
_FAR = 1 << 40  # a length at which rounding and margins count for nothing

_POSITIONS = re.compile(r"(?i)pos|write|cache")
_COUNTERS: Mapping[re.Pattern[str], Callable[[int, int], int]] = {
    re.compile(r"(?i)seqlens_k"): lambda before, new: before + new - 1,
    re.compile(r"(?i)total"): lambda before, new: before + new,
    re.compile(r"(?i)past|offset|start|pos|step|cache|processed"): lambda before, new: before,
    re.compile(r"(?i)len(?!c)"): lambda before, new: new,
}
"""What a small integer input counts, by its name. The first that fits holds."""


class NoCutError(Exception):
    """Says why a sequence cannot be fed in pieces."""


@dataclass(frozen=True)
class Cut:
    """The whole sequence, and the lengths of its pieces."""

    sizes: Mapping[str, int]
    feeds: Tensors
    lengths: Sequence[int]


class Stream:
    """A model whose `states` go from outputs to inputs. Raises `NoCutError`."""

    def __init__(self, subject: Subject, states: Mapping[str, str]) -> None:
        self._subject, self._inference, self.states = subject, subject.inference, states
        self._terms, self._dims = subject.planner.terms, subject.inference.axis_flow.dims
        self.others = [name for name in subject.inference.declared if name not in states.values()]
        self.carried = {out: name for out, name in states.items() if not WRITTEN_ONCE.search(out)}
        self.carried = self.carried or dict(states)
        # The output and the axis at which each cache grows, by the dim of its input.
        self.growing = {
            old: (output, axis)
            for output, name in self.carried.items()
            for axis, (old, new) in enumerate(zip(self._dims(name), self._dims(output)))
            if isinstance(old, Symbol) and old != new and not self._is_batch(name, old, new)
        }
        masks = [m for m in find_masks(self._inference) if m.name in self.others]
        self._masks = {m.name: m for m in masks if m.marks is not Marks.LENGTHS}
        self.time = self._time()
        self._totals = self._spanning_masks()
        self.timed = dict(self._time_axes())
        self.rate = cache(self._rate)

    def cut(self) -> Cut:
        """Return a sequence with pieces that the contract admits and every stride divides."""
        inference, planner = self._inference, self._subject.planner
        tensors = (name for node in inference.graph.operators() for name in node.outputs if name)
        dims = {dim for name in tensors for dim in self._dims(name)}
        period = self._terms.domains[self.time].period
        stride = lcm(period, *(rate.denominator for rate in map(self.rate, dims) if rate))
        real, fixed = self._given()
        # onnxruntime's fused attention takes several new tokens after a cache only in a batch of 1.
        wish = dict.fromkeys(self._terms.symbols, 1 if self.growing else 2)
        wish.update({dim.name: 0 for dim in self.growing})
        for scale, steps in product(_SCALES, _CUTS):
            lengths = [stride * scale * step for step in steps]
            length = {self.time.name: sum(lengths)}
            if near := planner.sampler.near(wish, {**fixed, **length}):
                sizes = self._sizes(near, 0, sum(lengths))
                if self._fits(sizes, lengths) and not planner.excess(sizes, is_least=True):
                    return Cut(sizes, self._whole(sizes, real), lengths)
        raise NoCutError(f"no size of {self.time} was found that works both whole and in pieces")

    def piece(self, cut: Cut, start: int, length: int, states: Tensors) -> Tensors:
        """Return the feeds of a part of the sequence, with the states that came back."""
        feeds = {**cut.feeds, **states}
        for name, axis in self.timed.items():
            feeds[name] = feeds[name].take(range(start, start + length), axis)
        held = {
            dim.name: feeds[self.states[output]].shape[axis]
            for dim, (output, axis) in self.growing.items()
        }
        total = max(held.values(), default=0) + length
        for name, mask in self._masks.items():
            if name in self._totals or name in self.timed:
                shape = len(feeds[name]), total if name in self._totals else length
                feeds[name] = np.full(shape, mask.marks is Marks.TOKENS, feeds[name].dtype)
        for name, count in self._counts(self._first(cut.sizes), start, length):
            feeds[name] = np.full_like(feeds[name], count)
        return feeds

    def _is_batch(self, state: str, taken: Symbol, returned: Dim) -> bool:
        """Return whether a dim of a state is the batch under a name of its own."""
        leading = {dims[0] for name in self.others if (dims := self._dims(name))}
        if returned in leading:  # or a cache that comes back with only the new positions
            return symbols_of(*self._dims(state)) == {taken} and "past" not in state
        unknowns = symbols_of(returned)
        is_broadcast = Substitution.of({dim.name: 2 for dim in unknowns})(returned) == 2
        return is_broadcast and taken in unknowns and unknowns <= {taken, *leading}

    def _time(self) -> Symbol:
        """Return the dynamic dim that the data has, the states lack, and the outputs follow."""
        dims, outputs = self._dims, self._inference.graph.main.outputs
        shared = symbols_of(*(dim for name in self.carried.values() for dim in dims(name)))
        for output, name in self.carried.items():
            pairs = zip(dims(name), dims(output))
            batch = (new for old, new in pairs if symbols_of(old) and old not in self.growing)
            shared |= symbols_of(*batch)
        data = [name for name in self.others if name not in self._masks]
        data = [name for name in data if not (self.growing and WRITTEN_ONCE.search(name))]
        found = {dim for name in data for dim in dims(name) if isinstance(dim, Symbol)} - shared
        found &= self._terms.domains.keys()
        if not found:
            raise NoCutError("the model takes one step, or a chunk of a static size, at a time")
        for names in (self.carried, outputs):
            found = found & symbols_of(*(dim for name in names for dim in dims(name))) or found
        if len(found) > 1:
            raise NoCutError(f"each of {listed(sorted(map(str, found)))} may be the time axis")
        return found.pop()

    def _spanning_masks(self) -> set[str]:
        """Return the masks over the cache and the new positions together."""
        apart = {dim for name in self.others if name not in self._masks for dim in self._dims(name)}
        own = {
            name
            for name, mask in self._masks.items()
            if mask.dim != self.time and not WRITTEN_ONCE.search(name)
        }
        totals = {name for name in own if self._masks[name].dim not in apart}
        for name in sorted(totals):
            if not self.growing or isinstance(self._masks[name].dim, int):
                raise NoCutError(f"it is not known which places of the state '{name}' marks")
        return totals

    def _time_axes(self) -> Iterator[tuple[str, int]]:
        for name in self.others:
            dims = self._dims(name)
            moving = [dim for dim in dims if symbols_of(dim) & {self.time, *self.growing}]
            is_pairwise = "mask" in name.lower() and len(dims) > 2 and not isinstance(dims[-1], int)
            if name in self._totals or not moving:
                continue
            if moving != [self.time] or (is_pairwise and dims[-1] != self.time):
                raise NoCutError(f"it is not known how to cut '{name}' into pieces")
            yield name, dims.index(self.time)

    def _rate(self, dim: Dim) -> Fraction | None:
        """Return how much a dim grows with each position, if the time alone decides that."""
        unknowns = symbols_of(dim)
        totals = symbols_of(*(self._masks[name].dim for name in self._totals)) - {*self.growing}
        moving = unknowns & {self.time, *totals}
        if not moving:
            return Fraction(0)
        # Any other dim is 2, so that a batch that is merged with the time shows.
        rest = {other.name: 0 if other in self.growing else 2 for other in unknowns}
        for name, count in self._counts(0, 0, 1):
            rest.update({e.name: count for e in self._inference.input_elements.get(name, ())})
        low, high = (
            Substitution.of({**rest, **{other.name: size for other in moving}})(dim)
            for size in (_FAR, 2 * _FAR)
        )
        if isinstance(low, int) and isinstance(high, int):
            return Fraction(high - low, _FAR).limit_denominator(_LARGEST_STRIDE)
        return None

    def _counts(self, first: int, start: int, length: int) -> Iterator[tuple[str, int]]:
        """Yield the inputs that say where a piece lies, with their values for one piece."""
        for name in self.others:
            kind = self._inference.value(name).shape
            is_small = kind.has_rank and all(dim == 1 for dim in self._dims(name)[1:])
            is_fed = self._inference.graph.producers[name] not in self._inference.graph.stored
            if not (is_small and is_fed) or self.time in self._dims(name):
                continue
            if kind.dtype is DType.BOOL and re.search("(?i)cache|past", name):
                yield name, int(first + start > 0)
            elif kind.dtype.is_integer and not (self.growing and WRITTEN_ONCE.search(name)):
                counters = (count for words, count in _COUNTERS.items() if words.search(name))
                if count := next(counters, None):
                    yield name, count(first + start, length)

    def _first(self, sizes: Mapping[str, int]) -> int:
        """Return the length of the cache at the start: 0, unless the contract needs more."""
        return max((sizes[dim.name] for dim in self.growing), default=0)

    def _sizes(
        self, whole: Mapping[str, int], start: int, length: int, held: Mapping[str, int] = {}
    ) -> dict[str, int]:
        """Return the sizes of one run, in which the caches have the lengths `held`."""
        sizes = {**whole, **held, self.time.name: length}
        total, at = self._first(sizes) + length, Substitution.of(dict(sizes))
        for name, kind in self._terms.inputs.items():
            for declared, dim in zip(innermost(kind) if self._dims(name) else (), self._dims(name)):
                is_total = name in self._totals and dim == self._masks[name].dim
                if isinstance(declared, Symbol) and isinstance(size := at(dim), int):
                    sizes[declared.name] = total if is_total else size
        for name, count in self._counts(self._first(whole), start, length):
            elements = self._inference.input_elements.get(name, ())
            sizes.update({element.name: count for element in elements if element.name in sizes})
        return sizes

    def _fits(self, whole: Mapping[str, int], lengths: Sequence[int]) -> bool:
        """Return whether the whole and each piece work, and the pieces' outputs add up."""
        dims, start, runs = self._dims, 0, [Substitution.of(whole)]
        held: dict[str, int] = {}
        for length in lengths:
            sizes = self._sizes(whole, start, length, held)
            at = Substitution.of(sizes)
            fixed = (
                (old, at(new))
                for output, name in self.carried.items()
                for old, new in zip(dims(name), dims(output))
            )
            if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in fixed):
                return False
            # If only the cache that came back is refused, the run is made, to show that.
            if not any(map(self._terms.admits, (sizes, self._sizes(whole, 0, length)))):
                return False
            grown = {dim: at(dims(output)[axis]) for dim, (output, axis) in self.growing.items()}
            held = {dim.name: size for dim, size in grown.items() if isinstance(size, int)}
            start += length
            runs.append(at)
        results = (name for name in self._inference.graph.main.outputs if name not in self.states)
        for dim in {dim for name in results for dim in dims(name) if self.rate(dim)}:
            total, *parts = (at(dim) for at in runs)
            is_new = symbols_of(dim) == {self.time} and all(isinstance(n, int) for n in parts)
            if is_new and total != sum(parts):
                return False
        return self._terms.admits(whole)

    def _given(self) -> tuple[Tensors, dict[str, int]]:
        """Return the real data that the user gave, and its sizes apart from the time."""
        trial = next((trial for trial in self._subject.given if trial.is_assumed), None)
        if trial is None:
            return {}, {}
        names = (name for name in self.others if name not in self._totals)
        real = {name: trial.real[name] for name in names if name in trial.real}
        kept = symbols_of(*(dim for name in real for dim in self._dims(name))) - {self.time}
        return real, {dim.name: trial.sizes[dim.name] for dim in kept if dim.name in trial.sizes}

    def _whole(self, sizes: Mapping[str, int], real: Tensors) -> Tensors:
        length = sizes[self.time.name]
        feeds: dict[str, Any] = self._subject.feeder.feeds(sizes, real)
        for name, axis in self.timed.items():
            array = feeds[name] = feeds[name].take(range(length), axis, mode="wrap")
            if array.dtype.kind in "iu" and _POSITIONS.search(name):
                index = np.indices(array.shape)[axis]
                feeds[name] = (self._first(sizes) + index).astype(array.dtype)
        for name in self.carried.values():
            if name in feeds:  # else it has a default
                feeds[name] = np.zeros_like(feeds[name])
        return self.piece(Cut(sizes, feeds, ()), 0, length, {})
