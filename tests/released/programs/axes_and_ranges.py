"""Uses what the second release documents for axes, traits, ranges, folds and analyses."""

from dataclasses import dataclass

from shapeir.plugin import (
    Axis,
    AxisMap,
    Pass,
    Trait,
    Use,
    as_pass,
    divisible,
    eq,
    numbered,
    rule,
    value_ranges,
)


def crop_axes(op, x, *, axis: int, start: int):
    axis, result = op.axis(axis, x), numbered(x.rank)
    result[axis] = Axis(axis, Use.SHIFTED, start)
    return AxisMap([numbered(x.rank)], [result])


@rule("Crop", domain="acme", traits=Trait.COPIES, axes=crop_axes)
def crop(op, x, *, axis: int, start: int):
    return x.with_dim(op.axis(axis, x), x[axis] - start)


def scaled_relu_ranges(op, x, *, factor: float):
    assert (op.op_type, op.opset, op.attribute("factor")) == ("ScaledRelu", 1, factor)
    assert op.shape(0).rank == op.result.rank == 2
    assert op.count(0, [1]).high == 6
    return x.maximum(0) * factor


@rule("ScaledRelu", domain="acme", traits=Trait.ELEMENTWISE, ranges=scaled_relu_ranges)
def scaled_relu(op, x, *, factor: float):
    return x


@rule("AlongRow", domain="acme", axes="n ~t -> n ~t")
def along_row(op, x):
    return x


@rule("AcrossRows", domain="acme", axes="~n t -> ~n t")
def across_rows(op, x):
    return x


def doubled(op, x):
    return None if x.elements is None else [2 * element for element in x.elements]


@rule("Double", domain="acme", fold=doubled)
def double(op, x):
    return x


def count_of(analyses, op_type):
    assert analyses.inference is not None and analyses.contract.lines
    return len(list(analyses.graph.operators(op_type)))


@dataclass(frozen=True)
class Read(Pass[dict]):
    """Returns what a pass can read."""

    by_default = False

    def run(self, context):
        scaled = context.analyses.get(value_ranges).of("scaled")
        tensor = context.graph.tensor("low")
        batch, width = context.shape("x")
        return {
            "range": (round(scaled.low, 3), round(scaled.high, 3)),
            "uses": [(use.node.op_type, use.slot) for use in tensor.uses],
            "constant": (tensor.is_constant, tensor.type.rank, tensor.data().item()),
            "producer": context.graph.tensor("scaled").producer.op_type,
            "is_input": bool(context.graph.producers["x"].declared),
            "holds": [*map(context.holds, (divisible(width, 3), eq(width, 5), eq(batch, 2)))],
            "batch": context.batch.dim,
            "clips": context.analyses.get(count_of, "Clip"),
        }


@as_pass(by_default=False)
def split_and_join(context):
    """Spells Identity as a Split and a Concat."""
    for node in context.graph.operators("Identity"):
        parts = context.edit.insert_multi(node, "Split", node.inputs, 2, axis=1, num_outputs=2)
        context.edit.replace(node, "Concat", parts, axis=1)
