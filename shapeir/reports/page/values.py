"""What the drawings say of attributes, and of small constants, shape vectors and indices."""

from collections.abc import Iterable
from typing import Any

from shapeir.dims import Dim
from shapeir.graph.attributes import DTYPE_ATTRIBUTES, attribute_value, text
from shapeir.graph.nodes import Operation
from shapeir.inference.values import Element, Ratio, Span, Value
from shapeir.reports.amounts import formula
from shapeir.reports.page.tables import Table, Tables
from shapeir.tensor import DType

_MOST_ELEMENTS = 8
_LONGEST_STRING = 60


def value_fields(values: Iterable[Value], tables: Tables) -> dict[str, Any]:
    """Return a table of contents, and the row in it of each tensor that has some to show."""
    contents: Table[Value] = Table(lambda value: _row(value, tables))
    rows = {number: contents(value) for number, value in enumerate(values) if _is_shown(value)}
    return {"contents": contents.rows, "contentsOf": rows}


def attribute_rows(operation: Operation | None, tables: Tables) -> list[tuple[int, int]]:
    """Return the name and the value of each attribute that holds numbers or text."""
    rows = []
    for attribute in operation.example.attribute if operation else ():
        name, value = text(attribute.name), attribute_value(attribute)
        if name in DTYPE_ATTRIBUTES and value in [*DType]:
            value = str(DType(value))
        if (spelled := _spelled(value)) is not None:
            rows.append((tables.text(name), tables.text(spelled)))
    return rows


def _spelled(value: object) -> str | None:
    if isinstance(value, tuple):
        items = [_spelled(item) or "…" for item in value[:_MOST_ELEMENTS]]
        return f"[{', '.join(items)}{', …' if value[_MOST_ELEMENTS:] else ''}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value)[:_LONGEST_STRING] if isinstance(value, int | str) else None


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
