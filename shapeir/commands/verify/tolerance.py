"""Whether two outputs are the same, apart from rounding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.closeness import differing
from shapeir.commands.verify.outputs import output_names, upstream_of_outputs
from shapeir.errors import OptionError
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost
from shapeir.tensor.notation import format_dims

_BY_DTYPE = {DType.DOUBLE: 1e-9, DType.FLOAT: 1e-4, DType.FLOAT16: 1e-2, DType.BFLOAT16: 5e-2}
_BY_ITEM_SIZE = {8: 1e-9, 4: 1e-4, 2: 1e-2}


@dataclass(frozen=True)
class Tolerance:
    """Allows `atol + rtol * abs(expected)`. One that is None follows the dtype."""

    rtol: float | None = None
    atol: float | None = None
    least: float = 0.0  # the default for any float output is no less than this
    min_cosine: float | None = None  # for a reference: judges floats, in place of the defaults
    outputs: tuple[str, ...] = ()  # for a reference: the only ones that count

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (isinstance(value, int | float) and 0 <= value < inf):
                raise OptionError(f"{name} must be a number of 0 or more, not {value!r}")
        cosine = self.min_cosine
        if cosine is not None and not (isinstance(cosine, int | float) and -1 <= cosine <= 1):
            raise OptionError(f"the least cosine must be a number from -1 to 1, not {cosine!r}")

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def is_coarse(self) -> bool:
        """Whether it has room for floats of 16 bits."""
        return self.least >= _BY_DTYPE[DType.FLOAT16]

    def following(self, inference: Inference) -> Tolerance:
        """Return this tolerance, with room for the coarsest float type inside a model."""
        return self.allowing(computed_dtypes(inference))

    def allowing(self, dtypes: Iterable[DType]) -> Tolerance:
        found = (_BY_DTYPE.get(dtype, 0.0) for dtype in dtypes)
        return replace(self, least=max([self.least, *found]))

    def difference(self, actual: Any, expected: Any) -> str | None:
        """Return how an output differs, in words that follow its name, or None if it does not."""
        if isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if actual.keys() != expected.keys():
                return "has other keys"
            return self.difference(np.array([*actual.values()]), [expected[key] for key in actual])
        if isinstance(actual, list) and isinstance(expected, list | tuple):
            if len(actual) != len(expected):
                return f"has the length {len(actual)}, not {len(expected)}"
            return next(filter(None, map(self.difference, actual, expected)), None)
        try:
            actual, expected = np.asarray(actual), np.asarray(expected)
        except (ValueError, TypeError, RuntimeError) as error:
            return f"cannot be read as an array: {error}"
        if actual.shape != expected.shape:
            return f"is {_shape(actual)}, not {_shape(expected)}"
        wrong = self._differing(actual, expected)
        if not wrong.any():
            return None
        if not wrong.ndim:
            return f"is {actual[()]!s}, not {expected[()]!s}"
        at = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
        return (
            f"differs in {wrong.sum():,} of {wrong.size:,} elements: "
            f"{[*at]} is {actual[at]!s}, not {expected[at]!s}"
        )

    def _differing(self, actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
        if not {actual.dtype.kind, expected.dtype.kind} <= {*"biuf"}:
            return np.asarray(actual.astype(object) != expected.astype(object))
        floats = [array.itemsize for array in (actual, expected) if array.dtype.kind == "f"]
        if not floats and not self.rtol and not self.atol:
            return np.asarray(actual != expected)
        default = max(self.least, _BY_ITEM_SIZE.get(min(floats), 0.0)) if floats else 0.0
        rtol = default if self.rtol is None else self.rtol
        return differing(actual, expected, rtol, self.atol, default)


def computed_dtypes(inference: Inference) -> set[DType]:
    """Return the element types of the tensors that a model's nodes give."""
    names = (name for node in inference.graph.operators() for name in node.outputs if name)
    return {inference.value(name).shape.dtype for name in names}


def output_dtypes(inference: Inference, other: Inference | None = None) -> dict[str, set[DType]]:
    """Return the types that may have rounded each output, in a model or in its reference."""
    computed = computed_dtypes(inference)
    narrow = computed & {DType.FLOAT16, DType.BFLOAT16}
    found = dict.fromkeys(inference.graph.main.outputs, computed - narrow)
    for output, tensors in upstream_of_outputs(inference).items() if narrow else ():
        reached = {innermost(inference.value(name).type).dtype for name in tensors}
        found[output] = computed - (narrow - reached)
    if other:
        theirs = output_dtypes(other)
        for name, twin in output_names(inference, other).items():
            found[name] = found.get(name, set()) | theirs[twin]
    return found


def _shape(array: NDArray[Any]) -> str:
    return format_dims(array.shape) if array.ndim else "a scalar"
