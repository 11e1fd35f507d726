"""The limits that only TensorRT's parser has. Each returns what a node needs and lacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from shapeir.plugin import DType, Severity
from shapeir_passes.targets.codes import TARGET_LIMIT
from shapeir_passes.targets.limits import Site, breaches
from shapeir_passes.targets.survey import Objection
from shapeir_passes.targets.tensorrt.releases import Rule

_INTERPOLATED_AXES = {"linear": 3, "bilinear": 3, "cubic": 2}
_NO_TRIP_LIMIT = 2**31 - 1


def broken_rules(site: Site, rules: Sequence[Rule]) -> Iterator[Objection]:
    """Yield an error where the parser's source shows a limit, and else a warning."""
    for rule in rules:
        for objection in breaches(site, {site.node.op_type: [rule.limit]}, OWN_LIMITS):
            if objection.code is not TARGET_LIMIT or rule.effect == "refused":
                yield objection
            elif rule.effect == "wrong":
                yield replace(objection, phrase=f"{objection.phrase}, or its result is wrong")
            else:
                phrase = objection.phrase.replace(" needs ", " is documented to need ", 1)
                yield replace(objection, phrase=phrase, severity=Severity.WARNING)


def _slot(site: Site, index: int) -> str:
    return next(iter(site.node.inputs[index:]), "")


def _numbers(site: Site, tensor: str) -> list[float]:
    """Return the values of a tensor that is constant, or none if they are not known."""
    if tensor not in site.origins.constant:
        return []
    if (array := site.context.graph.small_constant(tensor)) is not None:
        return [] if array.dtype.kind in "OSUc" else [*array.astype(float).flat]
    elements = site.context.value(tensor).elements or ()
    numbers = [float(element) for element in elements if isinstance(element, int | float)]
    return numbers if len(numbers) == len(elements) else []


def _is_weights(site: Site, tensor: str) -> bool:
    """Return whether the parser has a tensor's values. It folds no constants."""
    if tensor not in site.origins.constant:
        return False
    producer = site.context.graph.producers[tensor]
    is_passed_on = producer.is_function_call or producer.op_type in ("Constant", "Identity")
    return is_passed_on or not producer.is_operator


def _stored(site: Site, name: str) -> str | None:
    if not (tensor := site.input(name)) or _is_weights(site, tensor):
        return None
    if tensor in site.origins.constant:
        return f"{name} to be folded into an initializer"
    return f"{name} to be constant"


def _computed(site: Site, name: str) -> str | None:
    producer = site.context.graph.producers.get(site.input(name))
    is_stored = producer and (
        producer in site.context.graph.stored or producer.op_type == "Constant"
    )
    return f"{name} not to be a constant" if is_stored else None


def _absent(site: Site, name: str) -> str | None:
    is_given = any(attribute.name == name for attribute in site.node.proto.attribute)
    return f"its attribute {name} to be omitted" if is_given else None


def _opset_below(site: Site, ceiling: int) -> str | None:
    return f"an opset below {ceiling}" if (site.node.opset or 0) >= ceiling else None


def _bytes_with_floats(site: Site) -> str | None:
    dtypes = {site.context.shape(name).dtype for name in (_slot(site, 0), *site.node.outputs)}
    others = (dtype for dtype in dtypes if dtype and dtype is not DType.UINT8)
    is_refused = DType.UINT8 in dtypes and not all(dtype.is_float for dtype in others)
    return "a float type on the other side of uint8" if is_refused else None


def _zero_point(site: Site) -> str | None:
    return "its zero point to be 0" if any(_numbers(site, _slot(site, 2))) else None


def _constant_zero_point(site: Site) -> str | None:
    tensor = _slot(site, 2)
    return "a constant zero point" if tensor and tensor not in site.origins.constant else None


def _has_zero_point(site: Site) -> str | None:
    return None if _slot(site, 2) else "a zero point"


def _positive_scale(site: Site) -> str | None:
    tensor = _slot(site, 1)
    is_refused = _is_weights(site, tensor) and any(scale <= 0 for scale in _numbers(site, tensor))
    return "every scale to be above 0" if is_refused else None


def _equation(site: Site) -> str:
    return str(site.node.attribute("equation", ""))


def _lower_case(site: Site) -> str | None:
    return "an equation in lower case" if any(map(str.isupper, _equation(site))) else None


def _no_ellipsis(site: Site) -> str | None:
    return "an equation without an ellipsis" if "..." in _equation(site) else None


def _no_diagonal(site: Site) -> str | None:
    terms = _equation(site).partition("->")[0].split(",")
    subscripts = ([*filter(str.isalpha, term)] for term in terms)
    is_diagonal = any(len(set(letters)) < len(letters) for letters in subscripts)
    return "each letter only once in an operand" if is_diagonal else None


def _known_sampling(site: Site) -> str | None:
    # Opset 20 renamed the modes. The parser samples the nearest pixel for a name it does not know.
    if (mode := site.node.attribute("mode")) not in ("linear", "cubic"):
        return None
    return f"an opset below 20, where the mode {mode} is called bi{mode}"


def _trip_count(site: Site) -> str | None:
    # Without a count, the parser gives every scan output a length of 1024.
    count = _slot(site, 0)
    is_open = not count or (
        _is_weights(site, count) and any(trips >= _NO_TRIP_LIMIT for trips in _numbers(site, count))
    )
    scanned = site.node.outputs[max(len(site.node.inputs) - 2, 0) :]
    return "a trip count for its scan outputs" if is_open and any(scanned) else None


def _reduces(site: Site) -> str | None:
    if not site.node.attribute("noop_with_empty_axes"):
        return None
    axes = _slot(site, 1)
    return None if axes and 0 not in site.ranked(axes) else "axes to reduce"


def _rounding(site: Site) -> str | None:
    if site.node.attribute("coordinate_transformation_mode") != "tf_half_pixel_for_nn":
        return None
    is_default = site.node.attribute("nearest_mode") in (None, "round_prefer_floor")
    return None if is_default else "nearest_mode to be round_prefer_floor for tf_half_pixel_for_nn"


def _interpolated_axes(site: Site) -> str | None:
    mode = site.node.attribute("mode", "nearest")
    if not (count := _INTERPOLATED_AXES.get(mode)):
        return None
    scales = site.node.attribute("scales") or _numbers(site, site.input("scales"))
    if all(scale == 1 for scale in scales):
        return None
    rank = site.ranked(site.node.inputs[0]).rank
    axes = (axis + rank if axis < 0 else axis for axis in site.node.attribute("axes", range(rank)))
    if all(scale == 1 or axis >= rank - count for axis, scale in zip(axes, scales)):
        return None
    return f"to scale only the last {count} axes in {mode} mode"


def _every_axis(site: Site) -> str | None:
    axes = site.node.attribute("axes")
    if axes is None or [*axes] == [*range(site.ranked(site.node.inputs[0]).rank)]:
        return None
    return "its attribute axes to be omitted"


def _even_parts(site: Site) -> str | None:
    if not (parts := site.node.attribute("num_outputs")):
        return None
    sizes = site.ranked(site.node.inputs[0])[site.node.attribute("axis", 0) :][:1]
    is_uneven = any(isinstance(size, int) and size % parts for size in sizes)
    return "parts of equal size, or the input split" if is_uneven else None


def _squeezed_axes(site: Site) -> str | None:
    if _slot(site, 1) or site.node.attribute("axes"):
        return None
    return None if site.ranked(site.node.inputs[0]).is_static else "axes, or a static shape"


OWN_LIMITS: Mapping[str, Callable[..., str | None]] = {
    test.__name__.lstrip("_"): test
    for test in (
        *(_stored, _computed, _absent, _opset_below, _bytes_with_floats, _zero_point),
        *(_constant_zero_point, _has_zero_point, _positive_scale, _lower_case, _no_ellipsis),
        *(_no_diagonal, _known_sampling, _trip_count, _reduces, _rounding, _interpolated_axes),
        *(_every_axis, _even_parts, _squeezed_axes),
    )
}
