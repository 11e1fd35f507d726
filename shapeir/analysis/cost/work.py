"""Counting the multiply-accumulates of one node."""

from collections.abc import Callable, Mapping, Sequence

from shapeir.analysis.shapes import Inference
from shapeir.collector import plugin_code
from shapeir.dims import Dim, Expr
from shapeir.errors import PluginError
from shapeir.graph import Node
from shapeir.inference.mac_op import MacOp
from shapeir.inference.rules import Macs
from shapeir.tensor import AxisError, UnknownRankError


class MacTable:
    """How many multiply-accumulates some operators do, whatever their rules say.

    A key is an operator's type, after its domain and a dot unless it is a standard one. Its
    function takes the node and then the shape of each input, or None for one that is omitted.
    """

    def __init__(self, counts: Mapping[str, Callable[..., Dim | None]]) -> None:
        self.counts = counts


class Work:
    """Asks a plugin's table, or else the operator's rule."""

    def __init__(self, inference: Inference, tables: Sequence[MacTable]) -> None:
        self._inference = inference
        self._tables = {name: count for table in tables for name, count in table.counts.items()}
        self._failed = {fault.node for fault in inference.errors} | inference.graph.broken
        self._unchecked = set(inference.unchecked)
        self._formulas: dict[object, Macs | int | None] = {}

    def has_formula(self, node: Node) -> bool:
        return node.operator in self._tables or callable(self._formula(node))

    def of(self, node: Node) -> Dim | str:
        """Return the count for one run of a node, or the reason why there is none."""
        operator = node.operator
        no_formula = f"there is no formula for the work of {operator}"
        no_shape = f"a shape at {operator} is unknown"
        if not self.has_formula(node):
            return no_formula if self._formula(node) is None or node in self._unchecked else 0
        if node in self._failed:
            return no_shape
        try:
            with plugin_code(
                f"counting the work of {operator} failed", UnknownRankError, AxisError
            ):
                found = self._count(node)
        except (UnknownRankError, AxisError):
            return no_shape
        if found is None:
            return no_shape if operator in self._tables else no_formula
        if not isinstance(found, int | Expr):
            raise PluginError(f"the work of {operator} was counted as {found!r}, which is no size")
        return found

    def _count(self, node: Node) -> object:
        shape = self._inference.final_shape
        if count := self._tables.get(node.operator):
            return count(node, *(shape(name) if name else None for name in node.inputs))
        formula = self._formula(node)
        return formula(MacOp(node, shape)) if callable(formula) else formula

    def _formula(self, node: Node) -> Macs | int | None:
        if node.operation not in self._formulas:
            found = self._inference.rules.macs(node.domain, node.op_type, node.opset or 1)
            self._formulas[node.operation] = found
        return self._formulas[node.operation]
