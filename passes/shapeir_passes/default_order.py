"""Resolves implicit axis orders, and follows each tensor's order from its source."""

from dataclasses import dataclass
from functools import cache

from shapeir.plugin import (
    Code,
    Context,
    Culprit,
    Inference,
    Node,
    Pass,
    Permutation,
    Severity,
    Trait,
    Whole,
)

IDENTITY_TRANSPOSE = Code(
    "identity-transpose",
    "A Transpose leaves every axis where it is.",
    Severity.WARNING,
    reason="It costs a copy and does nothing, so another order may have been meant.",
    example="g (float[2,3] x) => (float[2,3] y) { y = Transpose<perm=[0,1]>(x) }",
    fix="Correct the permutation, or remove the node.",
)
CANCELLING_TRANSPOSES = Code(
    "cancelling-transposes",
    "A Transpose undoes earlier ones, with only elementwise work between them.",
    Severity.WARNING,
    reason="Each costs a copy of the tensor, and together they change nothing.",
    example="g (float[2,3] x) => (float[2,3] y) {\n"
    "  t = Transpose(x)\n  r = Relu(t)\n  y = Transpose(r)\n}",
    fix="Remove them all. Converters between NHWC and NCHW leave such pairs around layers.",
)


@dataclass(frozen=True)
class Order:
    """Axis `i` of a tensor is axis `permutation[i]` of its `source`."""

    source: str
    permutation: Permutation
    transpose: Node | None = None  # the last one on the way from the source
    before: "Order | None" = None  # that of its input

    @property
    def transposes(self) -> list[Node]:
        """The Transposes between the source and the tensor, the last first."""
        found, order = [], self
        while order.transpose and order.before:
            found.append(order.transpose)
            order = order.before
        return found


class Orders:
    """The order of each tensor, relative to the last one that no Transpose leads to."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._graph = inference, inference.graph
        self._known: dict[str, Order | None] = {}
        self._permutation = cache(_permutation)
        self._default = cache(Permutation.default)
        self._then = cache(Permutation.then)

    def permutation(self, transpose: Node) -> Permutation | None:
        """Return the order that a Transpose applies. Without `perm`, it reverses the axes."""
        if not transpose.inputs:
            return None
        shape, perm = self._graph.shape(transpose.inputs[0]), transpose.attribute("perm", ())
        if not shape.has_rank or not isinstance(perm, tuple):
            return None
        if not perm and transpose.attributes:  # a dialect's own spelling of the order
            return None
        return self._permutation(perm, shape.rank)

    def of(self, tensor: str) -> Order | None:
        """Return the order of a tensor, or None if its rank is not known."""
        path = []
        while tensor not in self._known:
            node, shape = self._graph.producers.get(tensor), self._graph.shape(tensor)
            own = Order(tensor, self._default(shape.rank)) if shape.has_rank else None
            self._known[tensor] = own
            if node and node.inputs and self.hands_on_order(node):
                path.append((node, tensor))
                tensor = node.inputs[0]
        order = self._known[tensor]
        for node, output in reversed(path):
            if order and node.op_type == "Transpose":
                order = self._after(order, node)
            if order is None:  # the way is lost, so the output is its own source
                order = self._known[output]
            self._known[output] = order
        return order

    def hands_on_order(self, node: Node) -> bool:
        """Return whether a node is a Transpose, or works element by element on one tensor."""
        if Trait.ELEMENTWISE not in self._inference.traits(node):
            return node.op_type == "Transpose" and not node.domain
        axes = None if len(node.inputs) == 1 else self._inference.axes(node)
        return len(node.inputs) == 1 or bool(
            axes and all(term is Whole.DATA for term in axes.inputs[1:])
        )

    def _after(self, order: Order, transpose: Node) -> Order | None:
        step = self.permutation(transpose)
        if step is None or len(step) != len(order.permutation):
            return None
        if order.transpose and order.permutation.is_identity:  # what cancelled is done with
            order = Order(order.source, order.permutation)
        return Order(order.source, self._then(order.permutation, step), transpose, order)


def _permutation(perm: tuple[int, ...], rank: int) -> Permutation | None:
    if not perm:
        return Permutation.reversal(rank)
    is_valid = isinstance(perm[0], int) and not Permutation.fault(perm, rank)
    return Permutation(perm) if is_valid else None


@dataclass(frozen=True)
class DefaultOrder(Pass[Orders]):
    """Tracks the order of each tensor's axes, and finds Transposes that do nothing."""

    def run(self, context: Context) -> Orders:
        orders = Orders(context.inference)
        for node in context.graph.operators("Transpose", domain=""):
            order = orders.of(node.outputs[0]) if node.outputs else None
            if not (order and order.before) or len(order.permutation) < 2:
                continue
            if order.permutation == order.before.permutation:
                message = "Transpose leaves every axis in place"
                context.report(
                    IDENTITY_TRANSPOSE, node, message, culprits=Culprit(node.key, "perm")
                )
            elif order.permutation.is_identity:
                message = "Transpose only undoes what was transposed before it"
                context.report(
                    CANCELLING_TRANSPOSES,
                    node,
                    message,
                    related=order.transposes,
                    culprits=order.transposes,
                )
        return orders
