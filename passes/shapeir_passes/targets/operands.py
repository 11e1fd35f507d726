"""The parts that tensors play: data, sizes, or constants that are known at load."""

from shapeir.plugin import Analyses, Node, Trait

_SECOND = (1,)
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
REDUCTIONS = tuple(f"Reduce{kind}" for kind in _REDUCTIONS)
_SHAPE_SLOTS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "TopK"), _SECOND),
    **dict.fromkeys(("Split", "SplitToSequence", "CenterCropPad", "OneHot", "Upsample"), _SECOND),
    **dict.fromkeys(REDUCTIONS, _SECOND),
    **dict.fromkeys(("ConstantOfShape", "BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("Col2Im", "DFT"), (1, 2)),
    **dict.fromkeys(("Pad", "STFT"), (1, 3)),
    "AffineGrid": _SECOND,
    "MelWeightMatrix": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
}
TAKE_SHAPES = tuple(_SHAPE_SLOTS)
_UNFOLDED = ("EyeLike",)  # it reads only a shape, but runtimes do not use that to fold it
_DATA_SLOTS = {"Where": 1, "OneHot": 2}
_TYPED_BY_OUTPUT = ("Constant", "ConstantOfShape", "EyeLike", "RandomNormal", "RandomUniform")


def shape_operands(node: Node) -> list[str]:
    """Return the inputs whose values decide the shape of a node's output."""
    slots = () if node.domain else _SHAPE_SLOTS.get(node.op_type, ())
    if node.op_type == "Resize" and node.opset == 10:
        slots = _SECOND
    return [name for slot, name in enumerate(node.inputs) if name and slot in slots]


def main_operand(node: Node) -> str:
    """Return the tensor that a table means when it lists the types of an operator."""
    slot = _DATA_SLOTS.get(node.op_type, 0)
    if node.op_type in _TYPED_BY_OUTPUT or node.op_type.endswith("Window") or node.bodies:
        return next(iter(node.outputs), "")
    return next(iter(node.inputs[slot:]), "")


class Origins:
    """The tensors that fold to a `constant`, and the `sizes`, made of shapes and constants."""

    def __init__(self, analyses: Analyses) -> None:
        graph, inference = analyses.graph, analyses.inference
        self.constant = {node.outputs[0] for node in graph.stored}
        self.sizes: set[str] = set()
        for node in graph.operators():
            if node.is_function_call:
                for transfer in inference.control.of(node).exits:
                    self._follow([transfer.source], [transfer.target])
            elif node.bodies or node.domain or Trait.RANDOM in inference.traits(node):
                continue
            elif node.inputs and not inference.data_slots(node) and node.op_type not in _UNFOLDED:
                is_known = graph.shape(node.inputs[0]).is_static
                (self.constant if is_known else self.sizes).update(node.outputs)
            else:
                self._follow(node.inputs, node.outputs)

    def _follow(self, inputs: list[str], outputs: list[str]) -> None:
        varying = [name for name in inputs if name and name not in self.constant]
        if self.sizes.issuperset(varying):
            (self.sizes if varying else self.constant).update(filter(None, outputs))
