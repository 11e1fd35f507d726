"""What onnxruntime removes and fuses before it picks layouts, as far as that bears on them."""

from collections.abc import Callable
from itertools import islice
from math import isclose, sqrt

from shapeir.plugin import BROADCASTING, UNARY, DType, Operand, Permutation, Step, TensorShape
from shapeir_passes.layouts.filters import IMAGE_RANK

FUSED_CONV = "com.microsoft.FusedConv"

_ELEMENTWISE = frozenset((*UNARY, *BROADCASTING))
_MAX_SIBLINGS = 16
_MAX_REGION = 256


def is_per_channel(operand: Operand, x: Operand) -> bool:
    """Return whether `operand` is a constant with one element for each channel of the image `x`."""
    if not (operand.is_constant and operand.shape.has_rank and x.shape.has_rank):
        return False
    return x.shape.rank == IMAGE_RANK and operand.shape.dims in (
        (x.shape[1], 1, 1),
        (1, x.shape[1], 1, 1),
    )


def _made_by(x: Operand, *operators: str) -> Step | None:
    """Return the step that makes `x`, if it is of such a type and `x` has just one use."""
    return x.producer if x.producer and x.producer.operator in operators and x.only_reader else None


def _is_number(operand: Operand, number: float) -> bool:
    only = operand.elements[0] if operand.elements and len(operand.elements) == 1 else None
    return isinstance(only, int | float) and isclose(only, number, rel_tol=1e-5)


def _drop(step: Step) -> None:
    """A graph output keeps its name, so its source must be free to take that name."""
    x, y, *extras = step.inputs[0], *step.outputs
    is_needed = y.is_output and (bool(y.readers) or not (x.producer and x.only_reader))
    is_needed |= any(operand.readers or operand.is_output for operand in extras)
    if x.shape.dtype is y.shape.dtype and not is_needed:
        step.bypass(x)


def _fold(step: Step) -> None:
    """Fold a scale or a shift of each channel into the weights of the Conv before it."""
    x, *others = step.inputs
    conv = _made_by(x, "Conv")
    if not conv or not all(operand.is_constant for operand in (*conv.inputs[1:], *others)):
        return
    if step.operator == "BatchNormalization":
        fits = len(step.outputs) == 1
    else:
        fits = is_per_channel(others[0], x) or (
            step.operator == "Mul" and others[0].shape.is_scalar
        )
    if fits:
        step.bypass(x)


def _arithmetic(step: Step) -> None:
    neutral = 0 if step.operator in ("Add", "Sub") else 1
    commutes = step.operator in ("Add", "Mul")
    for x, other in (step.inputs, step.inputs[::-1])[: 1 + commutes]:
        if _is_number(other, neutral) and x.shape == step.outputs[0].shape:
            return step.bypass(x)
    return _fold(step) if commutes else None


def _clip_after_relu(step: Step) -> None:
    if (relu := _made_by(step.inputs[0], "Relu")) and all(x.is_constant for x in step.inputs[1:]):
        relu.bypass(relu.inputs[0])


def _padded_window(step: Step) -> None:
    """Zeros around the image become the padding of the window itself."""
    pad = _made_by(step.inputs[0], "Pad")
    if not pad or pad.node.attribute("mode", "constant") != "constant":
        return
    amounts = pad.inputs[1].elements if pad.inputs[1:] else pad.node.attribute("pads")
    values = [operand for operand in pad.inputs[2:3] if operand.name]
    is_zero = all(_is_number(operand, 0) for operand in values) and not pad.node.attribute("value")
    if not (is_zero and amounts and len(amounts) == 2 * IMAGE_RANK) or pad.inputs[3:]:
        return
    is_spatial = not any((*amounts[:2], *amounts[4:6]))
    is_growing = all(isinstance(amount, int) and amount >= 0 for amount in amounts)
    attribute = step.node.attribute
    skips_own = step.operator == "AveragePool" and not attribute("count_include_pad")
    has_own = attribute("auto_pad", "NOTSET") != "NOTSET" or (
        skips_own and any(attribute("pads", ()))
    )
    if is_spatial and is_growing and not has_own:
        pad.bypass(pad.inputs[0])


def _repeated(step: Step) -> None:
    """Of two steps that compute the same, keep the first."""
    for other in islice(step.inputs[0].readers, _MAX_SIBLINGS):
        if other is step:
            return
        is_twin = other.operator == step.operator and len(other.outputs) == len(step.outputs) == 1
        if is_twin and _same_inputs(step, other) and other.node.attributes == step.node.attributes:
            if not step.outputs[0].is_output:
                step.bypass(other.outputs[0])
            return


def _same_inputs(step: Step, other: Step) -> bool:
    return len(step.inputs) == len(other.inputs) and all(
        a is b or (a.elements is not None and (a.shape, a.elements) == (b.shape, b.elements))
        for a, b in zip(step.inputs, other.inputs)
    )


def _order(step: Step) -> tuple[int, ...]:
    perm = step.node.attribute("perm", ()) if step.operator == "Transpose" else ()
    return perm if len(perm) == IMAGE_RANK and sorted(perm) == [*range(IMAGE_RANK)] else ()


def _transposed_back(step: Step) -> None:
    """Lift elementwise work out from between Transposes that cancel."""
    if not (back := _order(step)):
        return
    there = tuple(map(back.index, range(IMAGE_RANK)))
    if (region := _region(step.inputs[0], there)) is None:
        return
    copies: dict[Operand, Operand] = {}
    for x in region:
        assert x.producer
        if x.producer.operator == "Transpose":
            copies[x] = x.producer.inputs[0]
        else:
            inputs = [copies.get(old) or _turned(old, back) for old in x.producer.inputs]
            copies[x] = x
            x.producer.set_inputs(inputs)
            x.shape, x.order = x.shape.permuted(back), there
    step.bypass(copies[step.inputs[0]])
    for x in region:
        if x.producer and not (x.readers or x.is_output):
            x.producer.drop()


def _region(last: Operand, order: tuple[int, ...]) -> list[Operand] | None:
    """Return the tensors from Transposes by `order` up to `last`, each after its sources."""
    found, pending = dict[Operand, None](), [last]
    while pending and len(found) < _MAX_REGION:
        x = pending.pop()
        maker = x.producer
        if not maker or not x.shape.has_rank or x.shape.rank != IMAGE_RANK:
            return None
        if _order(maker) != order:
            if maker.operator not in _ELEMENTWISE or not x.only_reader or x.order:
                return None
            pending += (source for source in dict.fromkeys(maker.inputs) if not source.is_constant)
        found.pop(x, None)
        found[x] = None
    return None if pending else [*reversed(found)]


def _turned(constant: Operand, order: tuple[int, ...]) -> Operand:
    shape = constant.shape
    if not shape.has_rank or not 0 < shape.rank <= IMAGE_RANK:
        return constant
    dims = Permutation(order).apply((1,) * (IMAGE_RANK - shape.rank) + shape.dims)
    return Operand(constant.name, TensorShape(dims, shape.dtype), True, constant.elements)


def _activation(step: Step) -> None:
    x, *limits = step.inputs
    conv = _made_by(x, "Conv")
    if conv and x.shape.dtype is DType.FLOAT and all(operand.is_constant for operand in limits):
        conv.operator = FUSED_CONV
        step.bypass(x)


def _gelu(step: Step) -> None:
    """`x * (1 + erf(x / sqrt(2))) / 2` is one step, which leaves the layout as `x * x` does."""
    for gate, other in (step.inputs, step.inputs[::-1]):
        if not (add := _made_by(gate, "Add")):
            continue
        erf = next(filter(None, (_made_by(operand, "Erf") for operand in add.inputs)), None)
        div = _made_by(erf.inputs[0], "Div") if erf else None
        if not (erf and div and _is_number(div.inputs[1], sqrt(2))):
            continue
        x = div.inputs[0]
        half = step.outputs[0].only_reader if other is x else _made_by(other, "Mul")
        if half and half.operator == "Mul" and any(_is_number(y, 0.5) for y in half.inputs):
            for inner in (div, erf, add):
                inner.bypass(x)
            return half.bypass(step.outputs[0] if other is x else x)
    return _quick_gelu(step)


def _quick_gelu(step: Step) -> None:
    """So is `x * sigmoid(a * x)`."""
    for gate, x in (step.inputs, step.inputs[::-1]):
        sigmoid = _made_by(gate, "Sigmoid")
        scaling = _made_by(sigmoid.inputs[0], "Mul") if sigmoid else None
        if scaling is None or x not in scaling.inputs:
            continue
        if any(len(operand.elements or ()) == 1 for operand in scaling.inputs):
            return scaling.bypass(x)
    return None


Table = dict[str, Callable[[Step], None]]

_SIMPLIFICATIONS: Table = {
    **dict.fromkeys(("Cast", "Dropout", "Identity"), _drop),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys(("AveragePool", "Conv"), _padded_window),
    "BatchNormalization": _fold,
    "Clip": _clip_after_relu,
}
_IMAGE_OPERATORS = (
    "AveragePool Concat Conv GlobalAveragePool GlobalMaxPool MaxPool Resize Transpose"
)
_ACTIVATIONS = ("Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")

ROUNDS: tuple[Table, ...] = (
    _SIMPLIFICATIONS,
    dict.fromkeys((*_ELEMENTWISE, *_IMAGE_OPERATORS.split()), _repeated),
    {"Transpose": _transposed_back},
    _SIMPLIFICATIONS,
    {**dict.fromkeys(_ACTIVATIONS, _activation), "Mul": _gelu},
)
