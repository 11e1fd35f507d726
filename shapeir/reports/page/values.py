"""What the drawings say of the contents of tensors: small constants, shape vectors and indices."""

from collections.abc import Iterable
from typing import Any

from shapeir.dims import Dim
from shapeir.inference.values import Element, Ratio, Span, Value
from shapeir.reports.amounts import formula
from shapeir.reports.page.tables import Table, Tables
from shapeir.tensor import DType

_MOST_ELEMENTS = 8


def value_fields(values: Iterable[Value], tables: Tables) -> dict[str, Any]:
    """Return a table of contents, and the row in it of each tensor that has some to show."""
    contents: Table[Value] = Table(lambda value: _row(value, tables))
    rows = {number: contents(value) for number, value in enumerate(values) if _is_shown(value)}
    return {"contents": contents.rows, "contentsOf": rows}


def _is_shown(value: Value) -> bool:
    if isinstance(value.contents, Span):
        return value.contents.attained and value.contents.low != value.contents.high
    elements = value.elements
    if elements is None or None in elements or not value.shape.has_rank:
        return False
    return value.shape.rank <= 1 and len(elements) <= _MOST_ELEMENTS


def _row(value: Value, tables: Tables) -> dict[str, Any]:
    def spelled(dim: Dim) -> tuple[int | None, int]:
        return tables.formula(dim), tables.text(formula(dim))

    def element(item: Element) -> tuple[int | None, int]:
        if isinstance(item, Ratio):
            return None, tables.text(_quotient(item))
        if item is None or isinstance(item, float):
            return None, tables.text(f"{item:.6g}")
        if value.shape.dtype is DType.BOOL and isinstance(item, int):
            return None, tables.text("true" if item else "false")
        return spelled(item)

    if isinstance(span := value.contents, Span):
        return {"bounds": [spelled(span.low), spelled(span.high)]}
    return {"elements": [*map(element, value.elements or ())]}


def _quotient(ratio: Ratio) -> str:
    if ratio.denominator == 1:
        return formula(ratio.numerator)
    parts = map(formula, (ratio.numerator, ratio.denominator))
    return " / ".join(part if part.isalnum() else f"({part})" for part in parts)
