"""Putting formulas in order of size."""

from shapeir.dims import Dim, bounds
from shapeir.dims.substitution import Substitution

_TYPICAL_SIZE = 224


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
