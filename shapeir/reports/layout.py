"""Each tensor's padding and the reorders, as text or as JSON."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, total
from shapeir.dims.printing import format_size
from shapeir.graph import Graph
from shapeir.graph.annotation import reserved_names
from shapeir.reports.amounts import Scale, in_bytes
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.tensor import Layout, TensorShape
from shapeir.tensor.notation import format_dims
from shapeir.wording import counted
from shapeir_passes.layouts.plan import Plan, Reorder
from shapeir_passes.schedule import Schedule

_MOST_ROWS = 40
_TENSOR_TITLES = ("wasted", "", "layout", "shape", "stored as", "tensor")
_REORDER_TITLES = ("copied", "from", "to", "tensor", "for")

_T = TypeVar("_T")


class Storage(NamedTuple):
    """What a shape takes. Its bytes are None if its rank or its element size is not known."""

    shape: TensorShape
    bytes: Dim | None = None
    padded_bytes: Dim | None = None
    wasted: Dim = 0


def _storage(shape: TensorShape) -> Storage:
    if not (shape.has_rank and shape.dtype.bits):
        return Storage(shape)
    plain, padded = shape.bytes(), shape.bytes(padded=True)
    return Storage(shape, plain, padded, padded - plain)


class Padding:
    """The tensors that are computed from the inputs, and the reorders, each worst first."""

    def __init__(self, graph: Graph, inference: Inference, plan: Plan) -> None:
        self.graph, self.plan, self._scale, self._storage = graph, plan, Scale(), cache(_storage)
        schedule = Schedule(graph, inference)
        nodes = (node for body in graph.bodies for node in (*body.inputs, *body.nodes))
        owned = [node for node in nodes if node not in inference.never_run]
        self.tensors = [
            (name, self._storage(kind))
            for node in owned
            for name, kind in zip(node.outputs, node.shapes)
            if isinstance(kind, TensorShape) and name not in schedule.constants
        ]
        self.tensors.sort(key=lambda pair: -self._scale(pair[1].wasted))
        self.reorders = sorted(
            plan.reorders, key=lambda reorder: -self._scale(self.copied(reorder) or 0)
        )
        own = [
            tensor for name, tensor in self.tensors if not graph.producers[name].is_function_call
        ]
        self.unsized = sum(tensor.bytes is None for tensor in own)
        self.bytes = total(tensor.bytes or 0 for tensor in own)
        self.padded_bytes = total(tensor.padded_bytes or 0 for tensor in own)
        self.reorder_bytes = total(self.copied(reorder) or 0 for reorder in self.reorders)

    def copied(self, reorder: Reorder) -> Dim | None:
        """Return the bytes that a reorder writes."""
        return self._storage(reorder.target).padded_bytes

    def rows(self) -> Iterator[Row]:
        yield from _listing(_TENSOR_TITLES, self.tensors, self._tensor_cells)
        yield from _listing(_REORDER_TITLES, self.reorders, self._reorder_cells)
        wasted, least = self.padded_bytes - self.bytes, "at least " * bool(self.unsized)
        share = self._scale.share(wasted, self.padded_bytes)
        padded = sum(tensor.wasted != 0 for _, tensor in self.tensors)
        copying = f", which write {_amount(self.reorder_bytes)}" if self.reorders else ""
        yield from table(
            [
                (heading("tensors"), f"{len(self.tensors):,}, of which {padded:,} are padded"),
                (heading("stored"), f"{least}{_amount(self.padded_bytes)}"),
                (heading("wasted"), f"{least}{_amount(wasted)}{f' ({share})' if share else ''}"),
                (heading("reorders"), f"{len(self.reorders):,}{copying}"),
            ]
        )
        if self.unsized:
            yield f"the totals leave out {counted(self.unsized, 'tensor')} of unknown size"
        yield faint(self._basis())

    def _basis(self) -> str:
        if engine := self.plan.engine:
            return f"a prediction for {engine.name}: {engine.evidence}"
        if self.plan.layout == Layout.NDARRAY:
            return "nothing is padded: ask with --layout N16CX, or --engine onnxruntime-avx512"
        return f"if every tensor that it can hold were stored as {self.plan.layout}"

    def _tensor_cells(self, tensor: tuple[str, Storage]) -> Sequence[Piece]:
        name, (shape, _, padded_bytes, wasted) = tensor
        if wasted == 0:
            return "", "", str(shape.layout), str(shape), "", name
        share = faint(self._scale.share(wasted, padded_bytes or 0))
        return (
            in_bytes(wasted),
            share,
            str(shape.layout),
            str(shape),
            format_dims(shape.padded_dims),
            name,
        )

    def _reorder_cells(self, reorder: Reorder) -> Sequence[Piece]:
        size = self.copied(reorder)
        layouts = (str(shape.layout) for shape in (reorder.source, reorder.target))
        return (
            "?" if size is None else in_bytes(size),
            *layouts,
            reorder.tensor,
            faint(reorder.node.key),
        )

    def json(self) -> dict[str, Any]:
        reserved = reserved_names(self.graph)
        size = cache(lambda dim: None if dim is None else format_size(dim, reserved))

        @cache
        def fields(storage: Storage) -> dict[str, Any]:
            shape = storage.shape
            return {
                "shape": [*map(size, shape)] if shape.has_rank else None,
                "layout": shape.layout.name,
                "padded_shape": [*map(size, shape.padded_dims)] if shape.has_rank else None,
                "bytes": size(storage.bytes),
                "padded_bytes": size(storage.padded_bytes),
            }

        return {
            "tensors": [{"name": name, **fields(storage)} for name, storage in self.tensors],
            "reorders": [
                {
                    "tensor": reorder.tensor,
                    "node": reorder.node.key,
                    "from": reorder.source.layout.name,
                    "to": reorder.target.layout.name,
                    "bytes": size(self.copied(reorder)),
                }
                for reorder in self.reorders
            ],
            "bytes": size(self.bytes),
            "padded_bytes": size(self.padded_bytes),
            "exact": not self.unsized,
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
