"""Sizes as people type them, paste them from other tools, or give them in Python."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import Any, TypeAlias, TypeVar

from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.sizes import at_position
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.graph.declarations import MAX_RANK

Size: TypeAlias = int | str | range | tuple[int, ...] | None
Shapes: TypeAlias = str | Iterable[str] | Mapping[str, str | Sequence[Size]]
Dims: TypeAlias = str | Iterable[str] | Mapping[str, Size]
Values: TypeAlias = str | Iterable[str] | Mapping[str, str | float | Sequence[float]]

_T = TypeVar("_T")
_LARGEST = (1 << 63) - 1
_NUMBER = "[0-9]{1,19}"
_RANGE = re.compile(rf"({_NUMBER})(?:\s*(\.\.)\s*({_NUMBER})?(?::({_NUMBER}))?)?")
_OPEN = ("?", "-1", "*", "None")
_SIZE = rf"(?:{_NUMBER}(?:\.\.(?:{_NUMBER})?(?::{_NUMBER})?)?|\?|-1|\*|None)"
_TIMES = r"\s*[xX\u00d7,]\s*"
_SIZES = rf"{_SIZE}(?:{_TIMES}{_SIZE})*"
_NAME = r"""(?:'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<bare>(?:\\.|[^,\\])+?))"""
_SHAPE = re.compile(
    rf"\s*{_NAME}\s*(?:[:=]?\s*[\[(]\s*(?P<enclosed>{_SIZES})?,?\s*[\])]|[:=]\s*(?P<plain>{_SIZES}))"
    r"(?:\s*[,;]|\s+(?=\S)|\s*$)"
)
_OVC_SIZE = rf"(?:{_SIZE}|\.\.(?:{_NUMBER})?)"
_OVC_SHAPE = rf"[\[(][,\s]*(?:(?P<enclosed>{_OVC_SIZE}(?:[,\sxX]+{_OVC_SIZE})*)[,\s]*)?[\])]"
_UNNAMED = re.compile(rf"\s*{_OVC_SHAPE}\s*(?:,|$)")
# It is tried after `_SHAPE`, so that an odd name such as `a[1 2]` keeps its meaning.
_FOREIGN_SHAPE = re.compile(rf"\s*{_NAME}(?::?{_OVC_SHAPE}|:scalar)\s*(?:[,;]|$)")
_BYTES = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*(?:([KMGT])(I?B|I)?|B)?")
_TRUTH = {"true": 1, "false": 0}
_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_BETWEEN_DIMS = re.compile(r"(?<!\\),(?![^(]*\))(?=[^,=]*=)")


@dataclass(frozen=True)
class _BoundedTie:
    """A formula and a range that are both given for one dim."""

    formula: str
    size: str


def parse_sizes(shape: Shapes = (), dim: Dims = (), value: Values = ()) -> Sizes:
    """Return the sizes that the options `shape`, `dim` and `value` give."""
    shapes = shape.items() if isinstance(shape, Mapping) else _shapes(texts_of(shape))
    dims = dim.items() if isinstance(dim, Mapping) else _dims(texts_of(dim)).items()
    apart = [(name, part) for name, given in dims for part in _parts(given)]
    values = list(
        value.items() if isinstance(value, Mapping) else _assignments(texts_of(value), "sr=16000")
    )
    ranges = _once((name, _value_range(str(given))) for name, given in values if _is_range(given))
    elements = _once((name, _numbers(given)) for name, given in values if not _is_range(given))
    for name in ranges.keys() & elements.keys():
        raise OptionError(f"'{name}' is given twice, with different values")
    return Sizes(
        _once((name, _shape(sizes)) for name, sizes in shapes),
        _once((name, _size(size) or _unbounded(name)) for name, size in apart if not _is_tie(size)),
        elements,
        {name: str(formula).strip() for name, formula in apart if _is_tie(formula)},
        ranges,
    )


def by_name(option: str, given: Any) -> dict[str, Any]:
    """Return what the option `shape`, `dim` or `value` gives for each name, as it is spelt."""
    if isinstance(given, Mapping):
        return dict(given)
    texts = texts_of(given)
    if option == "dim":
        return _dims(texts)
    return _once(_shapes(texts) if option == "shape" else _assignments(texts, "name=8"))


def parse_bytes(size: str | int) -> int:
    """Return the bytes in `2GiB` or `1.5 GB`, or in a plain number."""
    match = _BYTES.fullmatch(_text(size).strip().upper().replace("_", ""))
    if not match:
        raise OptionError(f"cannot read the budget '{size}': write it like 2GiB, 1.5GB or 4096")
    number, prefix, unit = match.groups("")
    if prefix and not unit:
        spelt = f"{number}{prefix}"
        raise OptionError(f"the budget '{size}' could be {spelt}iB or {spelt}B: write which")
    scale = (1024 if "I" in unit else 1000) ** " KMGT".index(prefix)
    return int(Fraction(number) * scale)


def texts_of(given: str | Iterable[str]) -> Iterable[str]:
    return [given] if isinstance(given, str) else given


def _text(given: object) -> str:
    try:
        return str(given)
    except ValueError:  # Python refuses to print an int of thousands of digits
        raise OptionError("a number with thousands of digits does not fit in 64 bits") from None


def _once(pairs: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for name, given in pairs:
        if found.setdefault(name, given) != given:
            raise OptionError(f"'{name}' is given twice, with different values")
    return found


def _shapes(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    places = count()
    for text in texts:
        position = 0
        while position < len(text.rstrip()) or not position:
            if match := _UNNAMED.match(text, position):
                yield at_position(next(places)), _sizes_in(match)
                position = match.end()
                continue
            if not (match := _SHAPE.match(text, position) or _FOREIGN_SHAPE.match(text, position)):
                raise OptionError(
                    f"cannot read the shape '{text}': write it like input:1x3x224x224"
                )
            name = (
                match["single"] or match["double"] or re.sub(r"\\(.)", r"\1", match["bare"] or "")
            )
            yield name, _sizes_in(match)
            position = match.end()


def _sizes_in(shape: re.Match[str]) -> str:
    text = shape["enclosed"] or shape.groupdict().get("plain") or ""
    return "x".join(re.findall(_OVC_SIZE, text))


def _assignments(texts: Iterable[str], example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        for part in re.split(r"(?<!\\),(?=[^,=]*=)", text):
            name, equals, given = part.rpartition("=")
            if not (equals and name.strip()):
                raise OptionError(f"cannot read '{text}': write it like {example}")
            yield name.strip().replace("\\,", ","), given.strip()


def _dims(texts: Iterable[str]) -> dict[str, Any]:
    """Return what is given for each dim: a size, a formula, or both."""
    pairs = [pair for text in texts for pair in _dim_assignments(text)]
    found: dict[str, Any] = _once(pair for pair in pairs if not _is_tie(pair[1]))
    for name, formula in _once(pair for pair in pairs if _is_tie(pair[1])).items():
        found[name] = _BoundedTie(formula, found[name]) if name in found else formula
    return found


def _dim_assignments(text: str) -> Iterator[tuple[str, str]]:
    """Split at the commas and the `=` that are no part of a formula, as in `min(a, b)` or `>=`."""
    for part in _BETWEEN_DIMS.split(text) if _EQUALS.search(text) else [text]:
        name, *rest = _EQUALS.split(part)
        if len(rest) == 1 and name.strip() and _is_tie(rest[0]):
            yield name.strip().replace("\\,", ","), rest[0].strip().replace("\\,", ",")
        else:
            yield from _assignments([part], "batch=8")


def _parts(given: Size | _BoundedTie) -> tuple[Size, ...]:
    return (given.formula, given.size) if isinstance(given, _BoundedTie) else (given,)


def _is_tie(given: Size) -> bool:
    if not isinstance(given, str) or given.strip() in _OPEN or re.search(r"\d\s*\.\.", given):
        return False
    return bool(re.search(r"""[^\W\d]|[(+*'"`]""", given))


def _shape(sizes: str | Sequence[Size]) -> tuple[IntegerSet | None, ...]:
    if isinstance(sizes, str):
        text = sizes.strip("[]() ,")
        sizes = re.split(_TIMES, text) if text not in ("", "scalar") else ()
    if not isinstance(sizes, Iterable) or len(sizes) > MAX_RANK:
        raise OptionError(
            f"a shape is a list of at most {MAX_RANK} sizes, such as [1, 3, 224, 224]"
        )
    return tuple(map(_size, sizes))


def _size(size: Size) -> IntegerSet | None:
    """Return a size or a range, or None for one that is left open."""
    if isinstance(size, range):
        size = (size.start, size.stop - 1, size.step)
    if isinstance(size, tuple | list):
        size = "..".join(map(_text, size[:2])) + "".join(f":{_text(step)}" for step in size[2:])
    text = _text(size).strip()
    if text in _OPEN or text == "..":
        return None
    if not (match := _RANGE.fullmatch(f"1{text}" if text.startswith("..") else text)):
        raise OptionError(f"cannot read the size '{text}': write it like 8, 1..512 or 32..1024:32")
    low, step = int(match[1]), int(match[4] or 1)
    is_open = match[2] and not match[3]
    high = None if is_open else int(match[3] or low)
    if max(low, step, high or 0) > _LARGEST:
        raise OptionError(f"the size '{text}' does not fit in 64 bits")
    if step < 1 or (high is not None and high < low):
        raise OptionError(f"the range '{text}' is empty")
    return IntegerSet.stepping(low, high, step)


def _unbounded(name: str) -> IntegerSet:
    raise OptionError(f"the dim '{name}' needs a size or a range")


def _is_range(given: object) -> bool:
    return isinstance(given, str) and ".." in given


def _value_range(text: str) -> tuple[int | float, int | float]:
    """Return the ends of `LOW..HIGH`."""
    ends = text.split("..")
    # `0...5` could be 0. to 5, or 0 to .5.
    if len(ends) != 2 or "..." in text or not all(map(str.strip, ends)):
        raise OptionError(f"cannot read the range '{text}': write it like 0..50256 or -1.0..1.0")
    low, high = map(_number, ends)
    if not low <= high:
        raise OptionError(f"the range '{text}' is empty")
    return low, high


def _numbers(given: str | float | Iterable[float]) -> tuple[int | float, ...]:
    if isinstance(given, str):
        return tuple(map(_number, given.strip("[]() ").split(",")))
    items = getattr(given, "flat", given if isinstance(given, Iterable) else [given])
    return tuple(_number(_text(item)) for item in items)


def _number(text: str) -> int | float:
    for read in (_TRUTH.__getitem__, int, float):
        with suppress(KeyError, ValueError):
            return read(text.strip().lower())
    raise OptionError(f"cannot read the value '{text}': write a number, true or false")
