"""Checking what the rules and folds of plugins return."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeir.dims import Expr
from shapeir.inference.values import MAX_ELEMENTS, Contents, Element, Ratio, Value
from shapeir.tensor import DType, TensorShape, Type
from shapeir.tensor.containers import innermost


def vet_types(results: Sequence[object]) -> None:
    """Refuse what a plugin's rule returned unless it is types of sound dims."""
    for result in results:
        kind = result.type if isinstance(result, Value) else result
        if not isinstance(kind, Type):
            raise TypeError(f"a rule must return TensorShapes, not {result!r}")
        shape = innermost(kind)
        if not isinstance(shape.dtype, DType):
            raise TypeError(f"a dtype must be a DType, not {shape.dtype!r}")
        if shape.has_rank:
            for dim in shape.dims:
                if not isinstance(dim, Expr) and (type(dim) is not int or dim < 0):
                    raise TypeError(f"a dim must be a formula or an int of 0 or more, not {dim!r}")


def vetted_contents(folded: Any, shapes: Sequence[TensorShape]) -> list[Contents]:
    """Return the contents of each output from what a fold returned, if that fits the shapes."""
    outputs = [folded] if len(shapes) == 1 else folded or ()
    return [None if items is None else _elements(items, x) for items, x in zip(outputs, shapes)]


def _elements(items: Any, shape: TensorShape) -> Contents:
    elements = items.ravel().tolist() if isinstance(items, np.ndarray) else [*items]
    if not shape.is_static or not shape.dtype:
        return None
    if len(elements) != shape.elements():
        raise ValueError(f"its fold returned {len(elements)} elements for the shape {shape}")
    if len(elements) > MAX_ELEMENTS:
        return None
    return tuple(_element(element, shape.dtype) for element in elements)


def _element(element: Any, dtype: DType) -> Element:
    if not dtype.is_float:
        return element if isinstance(element, Expr) else int(operator.index(element))
    if isinstance(element, Expr):
        return Ratio(element)
    return element if isinstance(element, Ratio | None) else float(element)
