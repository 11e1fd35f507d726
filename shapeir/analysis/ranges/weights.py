"""What a constant of any size holds, read a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from shapeir.analysis.manager import Analyses
from shapeir.files.streaming import UnreadableDataError, stream
from shapeir.graph.tensors import stored_value
from shapeir.inference.intervals import NOTHING, Interval
from shapeir.tensor import DType


@dataclass(frozen=True)
class Survey:
    """The elements of a constant. With a `fault`, they could not be read."""

    interval: Interval = NOTHING
    size: int = 0
    nans: int = 0
    infinities: int = 0
    first: tuple[int, ...] | None = None  # the index of the first that is not finite, if dense
    fault: str | None = None  # a phrase that follows the constant's name


def survey(analyses: Analyses, tensor: str) -> Survey | None:
    """Read a constant. Return None for any other tensor, and for text and packed types."""
    graph = analyses.graph
    value = stored_value(graph.producers.get(tensor))
    if isinstance(value, np.ndarray):
        return _tally([value.ravel()], value.shape) if value.dtype.kind in "fi" else None
    is_sparse = isinstance(value, onnx.SparseTensorProto)
    stored = value.values if is_sparse else value
    if stored is None or not _is_real(DType.of(stored.data_type)):
        return None
    try:
        found = _tally(stream(graph.file, stored), stored.dims[:])
    except UnreadableDataError as error:
        return Survey(fault=str(error))
    if not is_sparse:
        return found
    size = prod(value.dims)
    interval = found.interval | (Interval(0, 0) if size > found.size else NOTHING)
    return Survey(interval, size, found.nans, found.infinities)


def _is_real(dtype: DType) -> bool:
    return dtype.bits >= 8 and (dtype.is_float or dtype.is_integer or dtype is DType.BOOL)


def _tally(chunks: Iterable[NDArray[Any]], dims: Iterable[int]) -> Survey:
    interval, size, nans, infinities, first = NOTHING, 0, 0, 0, None
    for chunk in chunks:
        found = Interval.of_array(chunk)
        if not found.is_finite:
            nans += int(np.isnan(chunk).sum())
            infinities += int(np.isinf(chunk).sum())
            if first is None:
                place = size + int(np.isfinite(chunk).argmin())
                first = tuple(map(int, np.unravel_index(place, [*dims])))
        interval |= found
        size += chunk.size
    return Survey(interval, size, nans, infinities, first)
