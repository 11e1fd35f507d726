"""Finding operators that work in another mode than inference is likely to want."""

from collections.abc import Iterator

from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.suspicion import Suspicion
from shapeir.dims import eq, product
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.inference.axes import Use, Whole
from shapeir.wording import counted, listed

_EXPORT_FOR_INFERENCE = "put the model in inference mode before the export, as with `model.eval()`"


def training_nodes(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield the first Dropout and the first BatchNormalization that always train."""
    dropouts = [node for node in axes.running("Dropout") if _drops(axes, node)]
    norms = [
        node
        for node in axes.running("BatchNormalization")
        if node.attribute("training_mode") or any(node.outputs[1:])
    ]
    for nodes, effect in (
        (dropouts, "it sets random elements to 0 in every run"),
        (norms, "it uses the mean and variance of each batch, and not the stored ones"),
    ):
        if nodes:
            first, *others = nodes
            more = f" (and {counted(len(others), 'more node')} like it)" if others else ""
            message = f"{first.op_type} is in training mode{more}, so {effect}"
            is_operand = nodes is dropouts
            mode = axes.blame(first, 2) if is_operand else [Culprit(first.key, "training_mode")]
            yield Suspicion(
                "training", first, message, _EXPORT_FOR_INFERENCE, related=others, culprits=mode
            )


def _drops(axes: DynamicAxes, node: Node) -> bool:
    if len(node.inputs) < 3:
        return False
    ratio, mode = map(axes.inference.value, node.inputs[1:3])
    return mode.integers == (1,) and ratio.elements != (0,)


def flattening_softmaxes(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield each Softmax, LogSoftmax and Hardmax that works on several axes as if they were one."""
    for node in axes.running("Softmax", "LogSoftmax", "Hardmax"):
        if (node.opset or 13) >= 13 or not node.inputs:
            continue
        dims = axes.dims(node.inputs[0])
        if node.attribute("axis", 1) in (-1, len(dims) - 1):
            continue
        found = axes.inference.axes(node)
        if not found or isinstance(term := found.input(0), Whole):
            continue
        mixed = [index for index, axis in enumerate(term) if axis.use is Use.MIXED]
        long = [index for index in mixed if not axes.inference.facts.proves(eq(dims[index], 1))]
        if len(long) < 2:
            continue
        yield Suspicion(
            "softmax",
            node,
            f"before opset 13, {node.op_type} works on axes {listed([*map(str, mixed)])} together. "
            f"If only axis {mixed[0]} is meant, it is right only where the later axes hold 1 "
            f"element, and they hold {product(dims[mixed[1] :])}",
            "export with opset 13 or later, or move the axis to the end with a Transpose",
            axes.path((node.inputs[0], long[1])),
            culprits=[Culprit(node.key, "axis")],
        )
