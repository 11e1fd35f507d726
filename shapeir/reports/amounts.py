"""Bytes and counts, which may be formulas, as text."""

from shapeir.dims import Dim
from shapeir.wording import byte_size

_LONGEST_FORMULA = 400
_PREFIXES = " kMGTPE"


def in_bytes(size: Dim) -> str:
    return byte_size(size) if isinstance(size, int) else formula(size)


def in_units(count: Dim) -> str:
    """Return `950` or `4.089 G`."""
    if not isinstance(count, int):
        return formula(count)
    rounded = round(count, -3 * max(_thousands(count) - 1, 0))
    power = _thousands(rounded)  # 999,999,999 is 1.000 G
    if not 0 < power < len(_PREFIXES):
        return str(count)
    return f"{rounded / 1000**power:.3f} {_PREFIXES[power]}"


def _thousands(count: int) -> int:
    return (len(str(count)) - 1) // 3


def formula(size: Dim, longest: int = _LONGEST_FORMULA) -> str:
    text = str(size)
    return text if len(text) <= longest else f"{text[:longest]}..."
