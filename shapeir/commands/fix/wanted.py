"""The axes that `--dynamic` names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from shapeir.analysis.contract import Contract
from shapeir.dims import Dim, Symbol
from shapeir.errors import OptionError
from shapeir.tensor import TensorShape, Type
from shapeir.wording import suggestion

_SPELLING = re.compile(r"(.+):\s*(-?\d{1,9})(?:\s*=([^:]*))?", re.ASCII | re.DOTALL)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class WantedAxis(NamedTuple):
    """An axis of an input, and the name that it is to have."""

    input: str
    axis: int
    name: str | None = None

    @classmethod
    def parse(cls, text: object) -> WantedAxis:
        """The axis follows the last colon, so the name of the input may hold any character."""
        if not isinstance(text, str) or not (match := _SPELLING.fullmatch(text.strip())):
            raise OptionError(
                "--dynamic takes INPUT:AXIS or INPUT:AXIS=NAME, such as input_ids:1=seq, "
                f"not {text!r}"
            )
        name = match[3] and match[3].strip()
        if name is not None and not _NAME.fullmatch(name):
            raise OptionError(
                f"--dynamic {text}: a dim's name has letters, digits and _, and no digit first"
            )
        return cls(match[1], int(match[2]), name)

    def __str__(self) -> str:
        return f"{self.input}:{self.axis}"


def wanted_axes(texts: str | Sequence[str]) -> tuple[WantedAxis, ...]:
    is_many = isinstance(texts, Iterable) and not isinstance(texts, str)
    return tuple(map(WantedAxis.parse, texts if is_many else [texts]))


def frozen_axes(wanted: Sequence[WantedAxis], contract: Contract) -> list[WantedAxis]:
    """Return the axes that work at one size only, each once and counted from the front.

    Raises `OptionError` for an axis that the model lacks, or a name that it cannot have.
    """
    inference = contract.inference
    frozen: dict[str, WantedAxis] = {}
    named: dict[str, tuple[WantedAxis, Dim]] = {}
    for given in wanted:
        axis, dim = _located(given, inference.declared)
        is_renamed = axis.name and not (isinstance(dim, Symbol) and dim.name == axis.name)
        if isinstance(dim, Symbol) and contract.sizes_of(dim.name).only is None:
            if is_renamed:
                raise OptionError(f"{axis} is dynamic already, with the name '{dim.name}'")
            continue
        if axis.name:
            if is_renamed and axis.name in inference.dims:
                raise OptionError(
                    f"the model already has a dim '{axis.name}': choose another name for {axis}"
                )
            first, size = named.setdefault(axis.name, (axis, dim))
            if size != dim:
                raise OptionError(
                    f"{first} and {axis} cannot both be '{axis.name}': they are {size} and {dim}"
                )
        name = frozen.setdefault(str(axis), axis).name
        if name and axis.name and name != axis.name:
            raise OptionError(f"{axis} is given two names, '{name}' and '{axis.name}'")
        frozen[str(axis)] = axis._replace(name=name or axis.name)
    return [*frozen.values()]


def _located(given: WantedAxis, declared: Mapping[str, Type]) -> tuple[WantedAxis, Dim]:
    name = given.input
    if name not in declared:
        if str(given) in declared:
            raise OptionError(f"'{given}' is an input: add its axis, as in {given}:1")
        if any(name.startswith(f"{other}:") for other in declared):
            raise OptionError(f"the model has no input '{name}': give one --dynamic for each axis")
        raise OptionError(f"the model has no input '{name}': {suggestion(name, declared)}")
    kind = declared[name]
    if not isinstance(kind, TensorShape) or not kind.has_rank:
        raise OptionError(f"input '{name}' is not a tensor of known rank, so it has no fixed axis")
    if not -kind.rank <= given.axis < kind.rank:
        raise OptionError(f"input '{name}' is {kind}, so it has no axis {given.axis}")
    axis = given.axis % kind.rank
    return given._replace(axis=axis), kind[axis]
