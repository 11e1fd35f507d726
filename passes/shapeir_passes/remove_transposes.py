"""Removes Transposes that do nothing, alone or together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from shapeir.plugin import UNARY, Code, Context, Node, Pass, Severity, counted
from shapeir_passes.default_order import DefaultOrder

TRANSPOSES_REMOVED = Code(
    "transposes-removed",
    "The pass remove-transposes has changed the graph.",
    Severity.INFO,
    reason="The other findings describe the model without those nodes. Its file is as it was.",
    fix="Save the result with `shapeir infer MODEL --passes remove-transposes -o OUT`.",
)

_MOST_STEPS = 256
"""How far back the Transposes that one undoes are looked for."""


@dataclass(frozen=True)
class RemoveTransposes(Pass[tuple[str, ...]]):
    """Removes identity Transposes, and those that cancel across elementwise work.

    The result is the keys of the nodes removed.
    """

    requires = ("default-order",)
    preserves = ("permutation-validity", "unused-inputs")
    by_default = False

    def run(self, context: Context) -> tuple[str, ...]:
        remover = _Remover(context)
        for node in context.graph.operators(domain=""):
            if node.op_type == "Transpose":
                remover.cancel(node)
        if remover.removed:
            message = f"removed {counted(len(remover.removed), 'Transpose')} that did nothing"
            context.report(TRANSPOSES_REMOVED, None, message)
        return tuple(remover.removed)


class _Remover:
    """Edits, and keeps track of the graph that the edits so far leave."""

    def __init__(self, context: Context) -> None:
        self.removed: list[str] = []
        self._graph, self._edit = context.graph, context.edit
        self._orders = context.result(DefaultOrder)
        self._failed = {fault.node for fault in context.inference.errors}
        self._stand_ins: dict[str, str] = {}
        self._gained: Counter[str] = Counter()  # readers, since the edits began

    def cancel(self, last: Node) -> None:
        """Remove `last` with the Transposes that it undoes, where nothing else needs those."""
        path = self._undone_by(last)
        transposes = [node for node in path if node.op_type == "Transpose"]
        if all(self._readers(node) == 1 for node in path[1:]):
            for node in transposes:
                self._remove(node, self._source(node))
        elif path == transposes:
            source = self._source(path[-1])
            self._edit.rewire(last.outputs[0], source)
            self._remove(last, source)
            for node in path[1:]:
                if not self._readers(node):
                    self._remove(node, self._source(node))

    def _undone_by(self, last: Node) -> list[Node]:
        """Return the shortest way back from `last` that leaves the axes in place, if any."""
        path, order = [], None
        for node in self._way_back(last):
            path.append(node)
            if node.op_type == "Transpose":
                step = self._orders.permutation(node)
                if step is None or (order is not None and len(step) != len(order)):
                    break
                order = step if order is None else step.then(order)
                if order.is_identity:
                    return path
        return []

    def _way_back(self, last: Node) -> Iterator[Node]:
        node: Node | None = last
        for _ in range(_MOST_STEPS):
            if node is None or node.body is not last.body or not self._is_plain(node):
                return
            yield node
            node = self._graph.producers.get(self._source(node))

    def _is_plain(self, node: Node) -> bool:
        """Return whether a node is a sound Transpose, or works element by element."""
        is_known = not node.domain and (node.op_type == "Transpose" or node.op_type in UNARY)
        is_whole = len(node.outputs) == 1 and all(node.outputs) and any(node.inputs[:1])
        is_sound = is_whole and not node.bodies and node not in self._failed
        return is_known and is_sound and self._edit.allows(node)

    def _source(self, node: Node) -> str:
        tensor = node.inputs[0]
        while tensor in self._stand_ins:
            tensor = self._stand_ins[tensor]
        return tensor

    def _readers(self, node: Node) -> int:
        return len(self._graph.readers(node.outputs[0])) + self._gained[node.outputs[0]]

    def _remove(self, node: Node, stand_in: str) -> None:
        self._gained[self._source(node)] -= 1
        self._gained[stand_in] += self._readers(node)
        self._stand_ins[node.outputs[0]] = stand_in
        self._edit.remove(node)
        self.removed.append(node.key)
