"""Finds the formula of a constant, checks it at the old size, and inserts its operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from shapeir.commands.fix.dynamic.sizes import Inserter
from shapeir.commands.fix.dynamic.tables.coincidences import too_short
from shapeir.commands.fix.dynamic.tables.fitting import fit
from shapeir.commands.fix.dynamic.tables.formulas import Array, Call, Formula, Sizes, compute
from shapeir.commands.fix.dynamic.tables.table import FLOAT32_STEP, Table, TableError
from shapeir.dims import Dim, symbols_of
from shapeir.graph import Node
from shapeir.graph.editing.editor import Operand

_MIN_OPSET = 11


def recompute(
    array: Array,
    dims: Sequence[Dim],
    old_sizes: Mapping[str, int],
    writer: Inserter,
    node: Node,
    pasts: Sequence[Dim] = (),
    factors: Callable[[Dim], Sequence[Dim]] = lambda dim: [dim],
) -> tuple[str, str]:
    """Return a tensor that is `array` with `dims`, and what to call it. Or raise `TableError`.

    `old_sizes` has the lengths in the order of the inputs' axes, and no batch.
    """
    if (node.opset or 0) < _MIN_OPSET:
        raise TableError(f"can be computed only with Range, which needs opset {_MIN_OPSET}")
    table = Table(array, tuple(dims), old_sizes, tuple(pasts), factors)
    if array.shape != tuple(map(table.old, dims)) or not table.dynamic_axes:
        raise TableError(f"has shape {[*array.shape]}, which is not {[*map(str, dims)]}")
    if array.dtype.kind in "OSUc" or not array.size:
        raise TableError("holds no numbers from which to tell how it goes on")
    if empty := [item for item in symbols_of(*dims) if table.old(item) == 0]:
        raise too_short(empty[0], 0)
    with np.errstate(all="ignore"):  # masks hold infinities
        found = fit(table)
        if found is None or not _gives(table, compute(found.formula, old_sizes)):
            raise TableError("fits no known formula, and is no learned table that can be cut")
    return str(_write(found.formula, writer, node)), " and ".join(found.kinds)


def _write(formula: Formula, writer: Inserter, node: Node) -> Operand:
    """Insert operators beside the node that reads the constant."""
    if isinstance(formula, Sizes):
        return writer.vector(node, formula.dims)
    if not isinstance(formula, Call):
        return formula
    operands = [_write(operand, writer, node) for operand in formula.operands]
    return writer.insert(node, formula.op_type, *operands, **formula.attributes)


def _gives(table: Table, found: Array) -> bool:
    """Check the whole formula, as it will run. The fit of each part has made a closer check."""
    if found.shape != table.array.shape or not table.is_float:
        return bool(np.array_equal(found, table.array))
    longest = max(*table.array.shape, *table.old_sizes.values())
    largest = np.abs(table.numbers[np.abs(table.numbers) < 1e30]).max(initial=0)
    scale = largest * (2 + 4 * longest * FLOAT32_STEP / table.rounding)
    return table.is_close(found.astype(np.float64), np.maximum(scale, np.abs(table.numbers)))
