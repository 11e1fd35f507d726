"""The rules that only TensorRT's data file names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.plugin import DType, Severity
from shapeir_passes.targets.candidate import Candidate, Slot, UndecidedError, are_fixed, breaches
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.limits import LIMITS, by_name, rule_of
from shapeir_passes.targets.survey import Objection
from shapeir_passes.targets.tensorrt.releases import Rule

_INTERPOLATED_AXES = {"linear": 3, "bilinear": 3, "cubic": 2}
_NO_TRIP_LIMIT = 2**31 - 1


def broken_rules(candidate: Candidate, rules: Sequence[Rule]) -> Iterator[Objection]:
    """Yield an error where the parser's source shows a limit, and else a warning."""
    for rule in rules:
        for objection in breaches(candidate, [rule_of(rule.limit, KINDS)]):
            if objection.code is not TARGET_LIMIT or rule.effect == "refused":
                yield objection
            elif rule.effect == "wrong":
                yield replace(objection, phrase=f"{objection.phrase}, or its result is wrong")
            else:
                phrase = objection.phrase.replace(" needs ", " is documented to need ", 1)
                yield replace(objection, phrase=phrase, severity=Severity.WARNING)


def _is_weights(candidate: Candidate, slot: Slot) -> bool:
    """Return whether the parser has an input's values. It folds no constants."""
    if (tensor := candidate.input(slot)) not in candidate.origins.constant:
        return False
    producer = candidate.context.graph.producers[tensor]
    is_passed_on = producer.is_function_call or producer.op_type in ("Constant", "Identity")
    return is_passed_on or not producer.is_operator


def _stored(candidate: Candidate, name: str) -> Iterator[str]:
    if candidate.varies(name):
        yield f"{name} to be constant"
    elif candidate.input(name) and not _is_weights(candidate, name):
        yield f"{name} to be folded into an initializer"


def _computed(candidate: Candidate, name: str) -> Iterator[str]:
    graph = candidate.context.graph
    producer = graph.producers.get(candidate.input(name))
    if producer and (producer in graph.stored or producer.op_type == "Constant"):
        yield f"{name} not to be a constant"


def _absent(candidate: Candidate, name: str) -> Iterator[str]:
    if any(attribute.name == name for attribute in candidate.node.proto.attribute):
        yield f"its attribute {name} to be omitted"


def _opset_below(candidate: Candidate, ceiling: int) -> Iterator[str]:
    if (candidate.node.opset or 0) >= ceiling:
        yield f"an opset below {ceiling}"


def _bytes_with_floats(candidate: Candidate) -> Iterator[str]:
    tensors = (candidate.input(0), *candidate.node.outputs)
    dtypes = {candidate.context.shape(name).dtype for name in tensors}
    others = (dtype for dtype in dtypes if dtype and dtype is not DType.UINT8)
    if DType.UINT8 in dtypes and not all(dtype.is_float for dtype in others):
        yield "a float type on the other side of uint8"


def _zero_point(candidate: Candidate) -> Iterator[str]:
    if any(_read(candidate, 2)):
        yield "its zero point to be 0"


def _constant_zero_point(candidate: Candidate) -> Iterator[str]:
    if candidate.varies(2):
        yield "a constant zero point"


def _has_zero_point(candidate: Candidate) -> Iterator[str]:
    if not candidate.input(2):
        yield "a zero point"


def _positive_scale(candidate: Candidate) -> Iterator[str]:
    if _is_weights(candidate, 1) and any(scale <= 0 for scale in _read(candidate, 1)):
        yield "every scale to be above 0"


def _read(candidate: Candidate, slot: Slot) -> list[float]:
    """Return scales or zero points, or none if there are so many that they count as weights."""
    try:
        return candidate.numbers(slot)
    except UndecidedError:
        return []


def _lower_case(candidate: Candidate) -> Iterator[str]:
    if any(map(str.isupper, candidate.node.attribute("equation", ""))):
        yield "an equation in lower case"


def _no_ellipsis(candidate: Candidate) -> Iterator[str]:
    if "..." in candidate.node.attribute("equation", ""):
        yield "an equation without an ellipsis"


def _no_diagonal(candidate: Candidate) -> Iterator[str]:
    terms = candidate.node.attribute("equation", "").partition("->")[0].split(",")
    subscripts = ([*filter(str.isalpha, term)] for term in terms)
    if any(len(set(letters)) < len(letters) for letters in subscripts):
        yield "each letter only once in an operand"


def _known_sampling(candidate: Candidate) -> Iterator[str]:
    # Opset 20 renamed the modes. The parser samples the nearest pixel for a name it does not know.
    if (mode := candidate.node.attribute("mode")) in ("linear", "cubic"):
        yield f"an opset below 20, where the mode {mode} is called bi{mode}"


def _trip_count(candidate: Candidate) -> Iterator[str]:
    # Without a count, the parser gives every scan output a length of 1024.
    node = candidate.node
    if not any(node.outputs[max(len(node.inputs) - 2, 0) :]):
        return
    counts = candidate.numbers(0) if _is_weights(candidate, 0) else []
    if not candidate.input(0) or any(trips >= _NO_TRIP_LIMIT for trips in counts):
        yield "a trip count for its scan outputs"


def _reduces(candidate: Candidate) -> Iterator[str]:
    is_optional = candidate.node.attribute("noop_with_empty_axes")
    if is_optional and (not candidate.input(1) or 0 in candidate.dims(1)):
        yield "axes to reduce"


def _rounding(candidate: Candidate) -> Iterator[str]:
    _, mapping, rounding = candidate.resize_modes()
    if mapping == "tf_half_pixel_for_nn" and rounding != "round_prefer_floor":
        yield "nearest_mode to be round_prefer_floor for tf_half_pixel_for_nn"


def _interpolated_axes(candidate: Candidate) -> Iterator[str]:
    attribute = candidate.node.attribute
    mode = attribute("mode", "nearest")
    if not (count := _INTERPOLATED_AXES.get(mode)):
        return
    scales = attribute("scales") or candidate.numbers("scales")
    if all(scale == 1 for scale in scales):
        return
    rank = len(candidate.dims())
    axes = (axis + rank if axis < 0 else axis for axis in attribute("axes", range(rank)))
    if any(scale != 1 and axis < rank - count for axis, scale in zip(axes, scales)):
        yield f"to scale only the last {count} axes in {mode} mode"


def _every_axis(candidate: Candidate) -> Iterator[str]:
    axes = candidate.node.attribute("axes")
    if axes is not None and [*axes] != [*range(len(candidate.dims()))]:
        yield "its attribute axes to be omitted"


def _even_parts(candidate: Candidate) -> Iterator[str]:
    parts = candidate.node.attribute("num_outputs")
    if parts and any(isinstance(size, int) and size % parts for size in candidate.axis_dim(0)):
        yield "parts of equal size, or the input split"


def _squeezed_axes(candidate: Candidate) -> Iterator[str]:
    has_axes = candidate.input(1) or candidate.node.attribute("axes")
    if not (has_axes or are_fixed(candidate.dims())):
        yield "axes, or a static shape"


KINDS = by_name(
    *LIMITS.values(),
    *(_stored, _computed, _absent, _opset_below, _bytes_with_floats, _zero_point),
    *(_constant_zero_point, _has_zero_point, _positive_scale, _lower_case, _no_ellipsis),
    *(_no_diagonal, _known_sampling, _trip_count, _reduces, _rounding, _interpolated_axes),
    *(_every_axis, _even_parts, _squeezed_axes),
)
