"""A plugin that uses each member that the first release's docs describe."""

from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from shapeir.plugin import (
    Code,
    DType,
    Engine,
    Layout,
    MacTable,
    Pass,
    Step,
    any_of,
    as_pass,
    eq,
    ge,
    le,
    rule,
)

ODD = Code("odd", "Odd.", "info", reason="Why.", example="", fix="How.", unchecked=False)
N24CX = Layout("N24CX", 24)


def conv(step):
    return (0,) if step.inputs[1].shape[1] % 4 == 0 else None


NPU = Engine("npu", N24CX, {"Conv": conv, "Relu": Step.follow, "Add": Step.follow_all})
MORE = Engine("pplnn-x86", rules={"acme.Mix": Step.start})
WORK = MacTable({"acme.Mix": lambda node, x, weights, shape: x[0] * weights.elements()})


@dataclass
class Notes:
    seen: dict = field(default_factory=dict)


@rule("Mix", domain="acme", since=1, until=3)
def mix(op, x, weights, shape, *, kernel: int = 2):
    rows, channels = op.ranked(x, 2)
    op.require_dtype(x, DType.FLOAT)
    op.require_equal(channels, weights[0], "channels")
    op.require(le(rows, 512), "at most 512 rows", rows)
    op.require(any_of(eq(rows, 1), ge(rows, 4)), "1 row, or 4 or more", rows)
    if kernel % 2:
        op.fail("an even kernel")
    op.notes(Notes).seen["shape"] = [*op.ints("shape")]
    kept = x.with_dims(op.fresh(0, rows)).with_dtype(DType.INT64)
    return x.with_dims(*op.broadcast(x, x.with_dims(1, channels))), kept


@as_pass(name="survey", requires=("shape-inference",), preserves=(), by_default=False)
def survey(context, tensor="mixed"):
    graph = context.graph
    node = graph.producers[tensor]
    context.report(ODD, node, "odd", related=graph.readers(tensor), cause="cause", help="help")
    context.result("default-order")
    return {
        "node": (node.key, node.op_type, node.domain, [*node.inputs], [*node.outputs]),
        "attributes": dict(node.attributes),
        "shapes": [str(node.shapes[0]), str(context.shape(tensor))],
        "elements": [*context.value("shape").elements],
        "constant": graph.constant("weights").tolist(),
        "readers": [reader.key for reader in graph.readers(tensor)],
        "operators": [found.key for found in graph.operators("Relu", "Neg")],
        "ancestors": nx.ancestors(graph, node.key),
        "accepts": [context.contract.accepts({"x": [rows, 2]}) for rows in (1, 2, 512, 513)],
        "notes": graph.notes[Notes].seen,
    }


@dataclass(frozen=True)
class Scale(Pass):
    """Drops every Neg, and scales what a Relu reads."""

    factor: float = 2.0

    requires = ()
    by_default = False

    def run(self, context):
        for node in context.graph.operators("Neg"):
            context.edit.remove(node)
        for node in context.graph.operators("Relu"):
            scaled = context.edit.insert(node, "Mul", [node.inputs[0], np.array(self.factor, "f")])
            context.edit.rewire(node.inputs[0], scaled, readers=[node])
