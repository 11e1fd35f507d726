"""Bytes and counts, which may be formulas, as text and in order of size."""

from shapeir.dims import Dim, bounds
from shapeir.dims.substitution import Substitution
from shapeir.wording import byte_size

_LONGEST_FORMULA = 400
_TYPICAL_SIZE = 224
_PREFIXES = " kMGTPE"


def in_bytes(size: Dim) -> str:
    return byte_size(size) if isinstance(size, int) else formula(size)


def in_units(count: Dim) -> str:
    """Return `950` or `4.089 G`."""
    if not isinstance(count, int):
        return formula(count)
    power = (len(str(count)) - 1) // 3
    return (
        f"{count / 1000**power:.3f} {_PREFIXES[power]}"
        if 0 < power < len(_PREFIXES)
        else str(count)
    )


def formula(size: Dim, longest: int = _LONGEST_FORMULA) -> str:
    text = str(size)
    return text if len(text) <= longest else f"{text[:longest]}..."


class Scale:
    """Weighs formulas against each other, with each open dim at one size that is typical."""

    def __init__(self) -> None:
        self._typical = Substitution(
            lambda unknown: int(min(max(_TYPICAL_SIZE, unknown.bounds[0]), unknown.bounds[1]))
        )

    def __call__(self, size: Dim) -> int:
        return int(bounds(self._typical(size))[0])

    def share(self, part: Dim, whole: Dim) -> str:
        """Return a percentage, marked as rough unless it is the same at every size."""
        a, b = self(part), self(whole)
        is_exact = part * b == whole * a
        return f"{'' if is_exact else '~'}{round(100 * a / b) if b else 0}%" if a else ""
