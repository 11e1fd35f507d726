"""The limits of OpenVINO that its table of probes cannot hold."""

from collections.abc import Iterable, Iterator

from shapeir.plugin import Dim, DType, Graph, Node, Origin, eq, listed
from shapeir_passes.targets.candidate import Candidate, Rule, Rules, Slot, are_fixed
from shapeir_passes.targets.operands import REDUCTIONS

_ACTIVATIONS = ("sigmoid", "tanh", "relu")
_GATES = {"RNN": 1, "GRU": 2, "LSTM": 3}
"""How many activations one direction has."""


def are_dynamic(dims: Iterable[Dim]) -> bool:
    """Return whether a dim varies with the inputs. OpenVINO may know one that shapeir does not."""
    return any(
        all(symbol.origin not in (Origin.UNKNOWN, Origin.FAULT) for symbol in dim.symbols)
        for dim in dims
        if not isinstance(dim, int)
    )


def is_computed(candidate: Candidate, slot: Slot) -> bool:
    """Return whether an operand is given, and folding does not find its numbers."""
    if not candidate.varies(slot):
        return False
    elements = candidate.context.value(candidate.input(slot)).elements
    return elements is None or not all(isinstance(item, int) for item in elements)


def maker(graph: Graph, tensor: str) -> Node | None:
    """Return the node that makes a tensor. OpenVINO reads an Identity as its input."""
    node = graph.producers.get(tensor)
    while node and node.op_type == "Identity" and node.inputs and node not in graph.broken:
        node = graph.producers.get(node.inputs[0])
    return node


def _stored(slot: int, name: str) -> Rule:
    def rule(candidate: Candidate) -> Iterator[str]:
        graph = candidate.context.graph
        node = maker(graph, candidate.input(slot))
        if node and node.op_type != "Constant" and (node.is_operator or node in graph.inputs):
            yield f"{name} to be an initializer or a Constant"

    return rule


def _spelt_out(name: str) -> Rule:
    def rule(candidate: Candidate) -> Iterator[str]:
        if candidate.node.domain and candidate.node.attribute(name) is None:
            yield f"its attribute {name} to be given, even if it is the default"

    return rule


def _not_training(candidate: Candidate) -> Iterator[str]:
    if (candidate.node.opset or 7) < 7 and not candidate.node.attribute("is_test"):
        yield "is_test to be 1"
    if any(candidate.numbers(2)):
        yield "training_mode to be false"


def _fmod(candidate: Candidate) -> Iterator[str]:
    if candidate.dtype().is_float and not candidate.node.attribute("fmod"):
        yield "fmod to be 1 for floats"


def _two_image_axes(candidate: Candidate) -> Iterator[str]:
    if (count := len(candidate.output_dims) - 2) != 2:
        yield f"2 spatial axes, not {count}"


def _fixed_batch_and_channels(candidate: Candidate) -> Iterator[str]:
    if are_dynamic(candidate.dims()[:2]):
        yield "a static batch size and number of channels"


def _whole_blocks(candidate: Candidate) -> Iterator[str]:
    if (block := candidate.node.attribute("block_size", 0)) < 2:
        return
    if are_dynamic(candidate.dims()):
        yield "a static shape when it has blocks"
    for size in candidate.axis_dim(1):
        if isinstance(size, int) and size % block:
            yield f"block_size {block} to divide the size {size} of its axis"


def _block_zero_point(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("block_size", 0) > 1 and not candidate.input(2):
        scales = candidate.shape(1)
        if scales.is_static and scales.elements() != 1:
            yield "a zero point when it has blocks"


def _no_float4(candidate: Candidate) -> Iterator[str]:
    if candidate.context.shape(candidate.node.outputs[0]).dtype is DType.FLOAT4E2M1:
        yield "an output type other than float4e2m1"


def _axes_of_fixed_length(candidate: Candidate) -> Iterator[str]:
    if are_dynamic(candidate.dims(1)):
        yield "axes of a fixed length"


def _whole_rows(candidate: Candidate) -> Iterator[str]:
    data, axis = candidate.dims(), candidate.node.attribute("axis", 0)
    for other, sizes in enumerate(zip(data, candidate.dims(1))):
        if other != axis % len(data) and are_fixed(sizes) and sizes[0] != sizes[1]:
            yield "data and indices of the same size on all axes but its own"
            return


def _stated_trace(candidate: Candidate) -> Iterator[str]:
    equation = candidate.node.attribute("equation", "")
    for letter in () if "->" in equation else filter(str.isalpha, equation):
        if equation.count(letter) > 1 and sum(letter in term for term in equation.split(",")) == 1:
            yield "an equation with -> to take a trace"
            return


def _flattened_rank(candidate: Candidate) -> Iterator[str]:
    is_flattened = candidate.node.attribute("axis") is None
    if is_flattened and are_dynamic((*candidate.dims(), *candidate.dims(1))):
        yield "an axis when a size is dynamic"


def _fixed_box_size(candidate: Candidate) -> Iterator[str]:
    if are_dynamic(candidate.dims()[2:]):
        yield "the last dim of its boxes to be static"


def _initial_state(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    if any(map(candidate.varies, ("W", "R", "B"))) or attribute("clip") or attribute("activations"):
        return  # it may become a loop, which has no such limit
    batch = candidate.dims()[0 if attribute("layout") else 1 :][:1]
    for name in ("initial_h", "initial_c") if are_dynamic(batch) else ():
        if candidate.input(name) and not candidate.varies(name):
            yield f"a static batch size when {name} is constant"
            return


def _activations(candidate: Candidate) -> Iterator[str]:
    forward = candidate.node.attribute("activations", ())[: _GATES[candidate.node.op_type]]
    if others := [name for name in forward if name.lower() not in _ACTIVATIONS]:
        yield f"Sigmoid, Tanh or Relu as activations, not {listed(dict.fromkeys(others))}"


def _squeezed_rank(candidate: Candidate) -> Iterator[str]:
    if candidate.input(1) or candidate.node.attribute("axes"):
        return
    facts = candidate.context.inference.facts
    if are_dynamic(dim for dim in candidate.dims() if facts.reduce(eq(dim, 1)) is not False):
        yield "axes when a size is dynamic, so that its output has a fixed rank"


def _unsqueezed_rank(candidate: Candidate) -> Iterator[str]:
    if is_computed(candidate, 1):
        yield "axes to be constant"


def _reduced_rank(candidate: Candidate) -> Iterator[str]:
    if candidate.node.attribute("keepdims", 1) or not is_computed(candidate, 1):
        return
    if any(isinstance(count, int) and count > 1 for count in candidate.dims(1)):
        yield "constant axes when it removes several"


def _shape_of_fixed_length(slot: int) -> Rule:
    def rule(candidate: Candidate) -> Iterator[str]:
        if are_dynamic(candidate.dims(slot)):
            yield "a shape of a fixed length, so that its output has a fixed rank"

    return rule


def _branch_ranks(candidate: Candidate) -> Iterator[str]:
    graph, node = candidate.context.graph, candidate.node
    branches = candidate.context.inference.control.bodies(node)
    for result, *names in zip(node.outputs, *(body.outputs for body in branches)):
        ranks = sorted({shape.rank for shape in map(graph.shape, names) if shape.has_rank})
        # A scalar and a vector are merged into a vector.
        if len(ranks) > 1 and ranks != [0, 1] and result and graph.uses(result):
            yield f"its branches to return the same rank, not {listed(ranks)}"
            return


READING_RULES: Rules = {
    **dict.fromkeys(REDUCTIONS, (_axes_of_fixed_length,)),
    "Col2Im": (_two_image_axes,),
    "DequantizeLinear": (_whole_blocks,),
    "Dropout": (_stored(2, "training_mode"), _not_training),
    "EmbedLayerNormalization": (_spelt_out("epsilon"),),
    "GatherBlockQuantized": (_stored(0, "data"), _stored(2, "scales"), _stored(3, "zero_points")),
    "GatherElements": (_whole_rows,),
    "GlobalLpPool": (_fixed_batch_and_channels,),
    "MatMulNBits": (_stored(1, "B"),),
    "Mod": (_fmod,),
    "QLinearLeakyRelu": (_spelt_out("alpha"),),
    "QuantizeLinear": (_whole_blocks, _block_zero_point, _no_float4),
    "RotaryEmbedding": (_spelt_out("interleaved"),),
}
"""What the ONNX frontend refuses, even in a node that folding would remove."""

COMPILING_RULES: Rules = {
    **dict.fromkeys(REDUCTIONS, (_reduced_rank,)),
    **dict.fromkeys(_GATES, (_activations, _initial_state)),
    "Compress": (_flattened_rank,),
    "ConstantOfShape": (_shape_of_fixed_length(0),),
    "Einsum": (_stated_trace,),
    "Expand": (_shape_of_fixed_length(1),),
    "If": (_branch_ranks,),
    "NonMaxSuppression": (_fixed_box_size,),
    "Reshape": (_shape_of_fixed_length(1),),
    "Squeeze": (_squeezed_rank,),
    "Unsqueeze": (_unsqueezed_rank,),
}
"""What the CPU plugin refuses. Above all, it needs to know the rank of every tensor."""
