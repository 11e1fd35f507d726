"""The inputs that run along one sequence, and feeds in which some of its positions are changed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.masks import Marks, Mask, all_masks, as_mask
from shapeir.analysis.shapes import Inference
from shapeir.analysis.states import WRITTEN_ONCE, is_named_as_state
from shapeir.commands.verify.properties.experiments import Subject
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.trials import Trial
from shapeir.commands.verify.variations import ORDINARY
from shapeir.commands.verify.variety import Variety
from shapeir.dims import Dim, Symbol
from shapeir.errors import OptionError
from shapeir.tensor import TensorShape
from shapeir.wording import suggestion

Flags: TypeAlias = NDArray[np.bool_]
"""One for each position in the cache, and then one for each new position."""

InputAxis: TypeAlias = tuple[str, int]

_POSITIONS = re.compile("position(?!al)|(?<![a-z])pos(_?ids?)?$", re.IGNORECASE)
_ENCODER = re.compile("enc|cross|memory", re.IGNORECASE)
_LEAST_GIVEN = 4
_PROBE = 12


def name_of(dim: Dim) -> str:
    """Return the key of a dim in the sizes of a trial, which is not always how it is printed."""
    return dim.name if isinstance(dim, Symbol) else str(dim)


def masks_of(subject: Subject) -> list[Mask]:
    """Return the masks that the user named, and then those that were found."""
    inference, named = subject.inference, []
    for name in dict.fromkeys(subject.mask):
        if name not in inference.declared:
            hint = suggestion(name, inference.declared)
            raise OptionError(f"--mask: the model has no input '{name}': {hint}")
        if (mask := as_mask(inference, name)) is None:
            raise OptionError(f"--mask: no axis of the inputs has the positions of '{name}'")
        named.append(mask)
    found = (mask for mask in all_masks(inference) if mask.name not in subject.mask)
    return [mask for mask in (*named, *found) if {mask.name, mask.along[0]} <= {*_fed(inference)}]


def _fed(inference: Inference) -> list[str]:
    """Return the inputs that are tensors, and have no default."""
    free = (node.outputs[0] for node in inference.graph.inputs)
    return [name for name in free if isinstance(inference.value(name).type, TensorShape)]


def caches(inference: Inference) -> dict[InputAxis, Dim]:
    """Return the axis of each cache, which a call makes longer, and the dim by which it grows."""
    dims = inference.axis_flow.dims
    axes = [(n, at, dim) for n in _fed(inference) for at, dim in enumerate(dims(n))]
    symbols = {dim for _, _, dim in axes if isinstance(dim, Symbol)}
    found: dict[InputAxis, Dim] = {}
    for name, axis, past in axes:
        if past not in symbols or WRITTEN_ONCE.search(name):
            continue
        for longer in _successors(inference, name):
            new = dims(longer)[axis] - past if len(dims(longer)) == len(dims(name)) else past
            if new in symbols and new != past:
                found[name, axis] = new
                break
    return found


def _successors(inference: Inference, name: str) -> list[str]:
    """Return the tensors that may be an input made longer, if that input is a cache."""
    readers, outputs = inference.graph.readers(name), inference.graph.main.outputs
    if is_named_as_state(name):
        return [*(made for node in readers for made in node.outputs if made), *outputs]
    reached = [output for output in outputs if inference.dependence.depends_on(output, name)]
    extended = (made for node in readers if name in node.inputs[:1] for made in node.outputs[:1])
    return [output for output in extended if output in reached and len(reached) > 1]


@dataclass(frozen=True)
class Timeline:
    """One sequence of a model. All rows of a batch are given the same padding."""

    subject: Subject
    lead: InputAxis  # of the data
    masks: Sequence[Mask]  # those of the other sequences too
    is_causal: bool = False
    only: Collection[str] = ()  # if any are named, no other inputs change their values

    @property
    def dim(self) -> Dim:
        return self.dims(self.lead[0])[self.lead[1]]

    @property
    def label(self) -> str:
        return name_of(self.dim) if isinstance(self.dim, Symbol) else "{}:{}".format(*self.lead)

    @cached_property
    def caches(self) -> list[InputAxis]:
        return [axis for axis, new in caches(self.subject.inference).items() if new == self.dim]

    @cached_property
    def positions(self) -> list[InputAxis]:
        """The inputs that number the positions."""
        value = self.subject.inference.value
        named = ((name, axis) for name, axis in self.axes if _POSITIONS.search(name))
        return [(name, axis) for name, axis in named if value(name).shape.dtype.is_integer]

    @cached_property
    def own_masks(self) -> list[Mask]:
        return [mask for mask in self.masks if mask.dim in self.own_dims]

    @property
    def own_dims(self) -> set[Dim]:
        pasts = (self.dims(name)[axis] for name, axis in self.caches)
        return {self.dim, *self._tied, *self._totals, *pasts}

    def trial(
        self, length: int, past: int = 0, base: Mapping[str, int] | None = None
    ) -> Trial | None:
        """Return working sizes near those asked for. Other dims follow `base`, or are small."""
        planner = self.subject.planner
        wish = {name_of(dim): length for dim in (self.dim, *self._tied)}
        wish |= dict.fromkeys(self._pasts, past)
        wish |= {name_of(dim): past + length for dim in self._totals}
        known = {name: size for name, size in wish.items() if name in planner.terms.symbols}
        sizes = planner.sampler.near({**(base or self._base), **known})
        if sizes is not None and self._totals:
            total = self._length(sizes) + self._past(sizes)
            sizes = planner.sampler.near({}, sizes | {name_of(dim): total for dim in self._totals})
        if sizes is None or not self._fits(sizes) or planner.excess(sizes, is_least=True):
            return None
        return Trial(SampleKind.SMALL, sizes)

    def trials(self, lengths: Iterable[int]) -> list[Trial]:
        """Return real inputs whose positions differ, or else sizes well above the least."""
        for trial in self.subject.given:
            is_long = self.extent(trial)[1] >= _LEAST_GIVEN
            is_usable = trial.is_assumed and is_long and self._fits(trial.sizes)
            if is_usable and not trial.is_constant_along(*self.lead):
                return [trial]
        found = (self.trial(4 * (self.least - 1) + length) for length in lengths)
        distinct = {self.extent(trial): trial for trial in found if trial}
        return [trial for (_, length), trial in distinct.items() if length > 1]

    @cached_property
    def least(self) -> int:
        """The shortest length that works, if the length may vary."""
        trial = self.trial(1) if isinstance(self.dim, Symbol) else None
        return max(1, self.extent(trial)[1]) if trial else 1

    def extent(self, trial: Trial) -> tuple[int, int]:
        """Return the number of positions in the cache, and the number of new ones."""
        return self._past(trial.sizes), self._length(trial.sizes)

    def feeds(self, trial: Trial, real: Flags) -> dict[str, Any]:
        """Return varied data, with masks and positions that say which positions are `real`."""
        *_, case = Variety(self.subject.inference, ORDINARY).cases(trial)
        varied = {name for name, _ in (*self.axes, *self.caches)}
        feeds = {**case.usual, **{n: array for n, array in case.changed.items() if n in varied}}
        feeds |= {mask.name: self._marked(mask, feeds, real) for mask in self.masks}
        for name, axis in self.positions:
            like = feeds[name]
            counted = real if "cache" not in name.lower() else np.ones_like(real)
            numbers = np.maximum(counted.cumsum() - 1, 0)[-like.shape[axis] :]
            feeds[name] = np.zeros_like(like) + on_axis(axis, numbers, like).astype(like.dtype)
        return feeds

    def _marked(self, mask: Mask, feeds: Tensors, real: Flags) -> NDArray[Any]:
        size, is_own = feeds[mask.along[0]].shape[mask.along[1]], mask in self.own_masks
        if not is_own:
            real = np.ones(size, np.bool_)
        elif name_of(mask.dim) in self._pasts:
            real = real[:size]
        if mask.has_queries and self.dims(mask.name)[-2] not in self.own_dims:
            mask = replace(mask, has_queries=False)  # they are of another sequence
        return mask.marking(real, feeds[mask.name], is_own and self.is_causal)

    def changed(self, feeds: Tensors, kept: Flags) -> dict[str, Any]:
        """Return feeds that have copies of the `kept` values elsewhere, so the scale stays."""
        found = dict(feeds)
        for name, axis, flags in self._changing(feeds, kept):
            order = np.arange(len(flags))
            order[~flags] = np.resize(order[flags], (~flags).sum()) if flags.any() else order - 1
            found[name] = found[name].take(order, axis)
        return found

    def turned(self, feeds: Tensors, kept: Flags) -> dict[str, Any]:
        """Return feeds in which the values of the `kept` positions have moved on past them."""
        found = dict(feeds)
        for name, axis, flags in self._changing(feeds, kept):
            found[name] = np.roll(found[name], flags.sum(), axis)
        return found

    def _changing(self, feeds: Tensors, kept: Flags) -> Iterator[tuple[str, int, Flags]]:
        for name, axis, flags in self.data(feeds, kept):
            if not self.only or name in self.only or (name, axis) in self.caches:
                yield name, axis, flags

    def sources(self, trial: Trial) -> list[tuple[InputAxis, int]]:
        """Return an input for each dim of the sequence, with the position at which it starts."""
        past = self.extent(trial)[0]
        totals = (mask.along for mask in self.own_masks if mask.dim in self._totals)
        new = {self.dims(name)[axis]: (name, axis) for name, axis in (*self.axes, self.lead)}
        found = [(axis, past) for axis in new.values()]
        return found + [(axis, 0) for axis in (*totals, *self.caches[:1])]

    def data(self, feeds: Tensors, flags: Flags) -> Iterator[tuple[str, int, Flags]]:
        """Yield each input and axis that holds tokens or their features, with its own flags."""
        others = {*dict(self.positions), *(mask.name for mask in self.masks)}
        for name, axis in self.axes:
            if name not in others:
                yield name, axis, flags[-feeds[name].shape[axis] :]
        yield from ((name, at, flags[: feeds[name].shape[at]]) for name, at in self.caches)

    def dims(self, tensor: str) -> tuple[Dim, ...]:
        return self.subject.inference.axis_flow.dims(tensor)

    @cached_property
    def axes(self) -> list[InputAxis]:
        """Each axis of an input that has the new positions."""
        inputs, (lead, at) = _fed(self.subject.inference), self.lead
        if isinstance(self.dim, Symbol):
            dims = {self.dim, *self._tied}
            return [(n, axis) for n in inputs for axis, d in enumerate(self.dims(n)) if d in dims]
        # An equal size says little, so other data keeps its values.
        numbering = (n for n in inputs if _POSITIONS.search(n) and self.dims(n)[-1:] == (self.dim,))
        return [(lead, at), *((name, len(self.dims(name)) - 1) for name in numbering)]

    @cached_property
    def _tied(self) -> set[Dim]:
        """The dims that have other names, though they must be equal to this one."""
        sampler, batch = self.subject.planner.sampler, self.subject.batch
        if not isinstance(self.dim, Symbol) or not sampler.small:
            return set()
        least = sampler.small[0]
        size = least.get(self.dim.name, 0) + _PROBE
        sizes = sampler.near(least, {self.dim.name: size}) or {}
        dims = {dim for name in self.subject.inference.declared for dim in self.dims(name)}
        tied = {
            dim for dim in dims if sizes.get(name_of(dim)) == size and name_of(dim) != batch.dim
        }
        alone = (m for m in self.masks if partner(self.subject, m) == self.lead)
        return (tied | {mask.dim for mask in alone}) - self._totals - {self.dim}

    @cached_property
    def _totals(self) -> set[Dim]:
        """The dims of the masks that span the cache and the new positions."""
        masks = (mask for mask in self.masks if mask.marks is not Marks.LENGTHS)
        own = (mask.dim for mask in masks if partner(self.subject, mask) == self.lead)
        return {dim for dim in own if dim != self.dim} if self.caches else set()

    @cached_property
    def _base(self) -> Mapping[str, int]:
        """Small sizes with the least batch, so that rows which mix are not taken for a leak."""
        small, batch = self.subject.planner.sampler.small or [{}], self.subject.batch
        rows = {name: size for name, size in small[0].items() if name in (batch.dim, *batch.tied)}
        return {**small[-1], **rows}

    @cached_property
    def _pasts(self) -> list[str]:
        return [*dict.fromkeys(name_of(self.dims(name)[axis]) for name, axis in self.caches)]

    def _fits(self, sizes: Mapping[str, int]) -> bool:
        """Return whether all the inputs have the same positions at some sizes."""
        past, length = self._past(sizes), self._length(sizes)
        groups = ((self._tied, length), (self._totals, past + length))
        are_tied = all(sizes.get(name_of(dim)) == size for dims, size in groups for dim in dims)
        return are_tied and all(sizes.get(name) == past for name in self._pasts)

    def _past(self, sizes: Mapping[str, int]) -> int:
        return sizes.get(self._pasts[0], 0) if self._pasts else 0

    def _length(self, sizes: Mapping[str, int]) -> int:
        return self.dim if isinstance(self.dim, int) else sizes.get(name_of(self.dim), 0)


def data_axes(subject: Subject, masks: Iterable[Mask]) -> list[InputAxis]:
    """Return the axes of the inputs that may be a sequence of tokens or of their features."""
    inference, batch = subject.inference, subject.batch
    others = {*(mask.name for mask in masks), *dict(caches(inference).keys())}
    return [
        (name, axis)
        for name in _fed(inference)
        if name not in others and not _POSITIONS.search(name)
        for axis, dim in enumerate(inference.axis_flow.dims(name))
        if name_of(dim) not in (batch.dim, *batch.tied) and dim != 1
    ]


def partner(subject: Subject, mask: Mask) -> InputAxis | None:
    """Return the axis of the data whose padding a mask marks."""
    if mask.marks is Marks.LENGTHS:
        return mask.along
    dims = subject.inference.axis_flow.dims
    axes = [(n, at) for n, at in data_axes(subject, [mask]) if "mask" not in n.lower()]
    if isinstance(mask.dim, int):  # which slots of a static cache are in use is not known
        axes = [(name, axis) for name, axis in axes if not is_named_as_state(name)]
    if alike := [(name, axis) for name, axis in axes if dims(name)[axis] == mask.dim]:
        stem = mask.name.partition("_")[0]
        return max(alike, key=lambda axis: (axis[0].partition("_")[0] == stem, axis[1] > 0))
    if isinstance(mask.dim, int) or _ENCODER.search(mask.name):
        return None
    dynamic = {dims(n)[at]: (n, at) for n, at in reversed(axes) if dims(n)[at] != mask.batch}
    dynamic = {dim: axis for dim, axis in dynamic.items() if isinstance(dim, Symbol)}
    growing = [dim for dim in caches(subject.inference).values() if dim in dynamic]
    if growing:
        return dynamic[growing[0]]
    if any(map(is_named_as_state, subject.inference.declared)):  # the mask may span that too
        return None
    return next(iter(dynamic.values())) if len(dynamic) == 1 else None


def on_axis(axis: int, values: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(-1, *[1] * (like.ndim - 1 - axis))
