"""Each tensor's padding and the reorders, as text or as JSON."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from shapeir.analysis.layout.plan import Plan
from shapeir.dims import Dim, total
from shapeir.dims.printing import format_size
from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.reports.amounts import in_bytes
from shapeir.reports.findings import finding_rows
from shapeir.reports.json_format import finding_json
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.session.layout import LayoutReport, StoredTensor, TensorCopy
from shapeir.session.scale import Scale
from shapeir.tensor import Layout, TensorShape
from shapeir.tensor.notation import format_dims
from shapeir.wording import counted

_MOST_ROWS = 40
_TENSOR_TITLES = ("wasted", "", "layout", "shape", "stored as", "tensor")
_REORDER_TITLES = ("copied", "from", "to", "tensor", "for")

_T = TypeVar("_T")


def layout_rows(layout: LayoutReport) -> Iterator[Row]:
    scale, tensors, reorders = Scale(), layout.tensors, layout.reorders
    yield from finding_rows(layout.findings)
    yield from _listing(_TENSOR_TITLES, tensors, lambda tensor: _tensor_cells(tensor, scale))
    yield from _listing(_REORDER_TITLES, reorders, _reorder_cells)
    wasted, least = layout.padded_bytes - layout.bytes, "" if layout.exact else "at least "
    share = scale.share(wasted, layout.padded_bytes)
    padded = sum(tensor.wasted_bytes != 0 for tensor in tensors)
    copied = total(reorder.bytes or 0 for reorder in reorders)
    copying = f", which write {_amount(copied)}" if reorders else ""
    yield from table(
        [
            (heading("tensors"), f"{len(tensors):,}, of which {padded:,} are padded"),
            (heading("stored"), f"{least}{_amount(layout.padded_bytes)}"),
            (heading("wasted"), f"{least}{_amount(wasted)}{f' ({share})' if share else ''}"),
            (heading("reorders"), f"{len(reorders):,}{copying}"),
        ]
    )
    if layout.unsized:
        yield f"the totals leave out {counted(layout.unsized, 'tensor')} of unknown size"
    yield faint(_basis(layout.plan))


def _basis(plan: Plan) -> str:
    if engine := plan.engine:
        return f"a prediction for {engine.name}: {engine.evidence}"
    if plan.layout == Layout.NDARRAY:
        return "nothing is padded: ask with --layout N16CX, or --engine onnxruntime-avx512"
    return f"if every tensor that it can hold were stored as {plan.layout}"


def _tensor_cells(tensor: StoredTensor, scale: Scale) -> Sequence[Piece]:
    name, shape, _, padded_bytes, wasted = tensor
    if wasted == 0:
        return "", "", str(shape.layout), str(shape), "", name
    share, stored = faint(scale.share(wasted, padded_bytes or 0)), format_dims(shape.padded_dims)
    return in_bytes(wasted), share, str(shape.layout), str(shape), stored, name


def _reorder_cells(reorder: TensorCopy) -> Sequence[Piece]:
    size = "?" if reorder.bytes is None else in_bytes(reorder.bytes)
    return size, str(reorder.source), str(reorder.target), reorder.tensor, faint(reorder.node)


def layout_json(layout: LayoutReport, graph: Graph) -> dict[str, Any]:
    reserved = reserved_names(graph)
    size = cache(lambda dim: None if dim is None else format_size(dim, reserved))

    @cache
    def shape_fields(shape: TensorShape) -> dict[str, Any]:
        return {
            "shape": [*map(size, shape)] if shape.has_rank else None,
            "layout": shape.layout.name,
            "padded_shape": [*map(size, shape.padded_dims)] if shape.has_rank else None,
        }

    return {
        "tensors": [
            {
                "name": tensor.name,
                **shape_fields(tensor.shape),
                "bytes": size(tensor.bytes),
                "padded_bytes": size(tensor.padded_bytes),
            }
            for tensor in layout.tensors
        ],
        "reorders": [
            {
                "tensor": reorder.tensor,
                "node": reorder.node,
                "from": reorder.source.name,
                "to": reorder.target.name,
                "bytes": size(reorder.bytes),
            }
            for reorder in layout.reorders
        ],
        "bytes": size(layout.bytes),
        "padded_bytes": size(layout.padded_bytes),
        "exact": layout.exact,
        "findings": [*map(finding_json, layout.findings)],
    }


def _amount(size: Dim) -> str:
    return in_bytes(size) if isinstance(size, int) else f"{in_bytes(size)} bytes"


def _listing(
    titles: Sequence[str], items: Sequence[_T], cells: Callable[[_T], Sequence[Piece]]
) -> Iterator[Row]:
    if items:
        yield from table([[*map(heading, titles)], *map(cells, items[:_MOST_ROWS])])
        if rest := items[_MOST_ROWS:]:
            yield faint(f"and {len(rest):,} more, which --format json lists")
        yield ""
