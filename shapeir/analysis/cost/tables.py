"""Counting multiply-accumulates."""

from collections.abc import Callable, Mapping

from shapeir.collector import plugin_code
from shapeir.dims import Dim, Expr
from shapeir.errors import PluginError
from shapeir.graph import Graph, Node
from shapeir.tensor import AxisError, UnknownRankError


class MacTable:
    """How many multiply-accumulates some operators do.

    A key is an operator's type, after its domain and a dot unless it is a standard one. Its
    function takes the node and then the shape of each input, or None for one that is omitted.
    """

    def __init__(self, counts: Mapping[str, Callable[..., Dim | None]]) -> None:
        self.counts = counts

    def count(self, operator: str, node: Node, graph: Graph) -> Dim | None:
        """Return the count for one node, or None if its shapes do not tell."""
        shapes = (graph.shape(name) if name else None for name in node.inputs)
        try:
            with plugin_code(
                f"counting the work of {operator} failed", UnknownRankError, AxisError
            ):
                found: object = self.counts[operator](node, *shapes)
        except (UnknownRankError, AxisError):
            return None
        if found is None or isinstance(found, int | Expr):
            return found
        raise PluginError(f"the work of {operator} was counted as {found!r}, which is no size")
