"""Why a node limits the sizes, in the words of those who build models."""

from shapeir.analysis.causes.diagnosis import Trail
from shapeir.analysis.causes.lineage import Role, TraceStep
from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim, Symbol
from shapeir.dims.conditions import Compare, Condition, Relation, comparisons
from shapeir.dims.expr import Apply, Function
from shapeir.dims.substitution import Substitution
from shapeir.findings.operators import BROADCAST_MISMATCH, DIM_MISMATCH, INDEX_RANGE, RESHAPE_SIZE
from shapeir.inference import Requirement, Use
from shapeir.inference.values import UNPADDED_NEED

_CONSTANTS = ("initializer", "Constant")
_NEAR = 12
_LARGE = 4096  # a size at which scaling outweighs padding


def reason_for(inference: Inference, requirement: Requirement) -> tuple[str, str]:
    """Return a reason such as `position table`, and the key of the node to name with it."""
    node, code = requirement.node, requirement.code
    if requirement.need == UNPADDED_NEED:
        return "position table (for an input without padding)", node.key
    if code is INDEX_RANGE:
        is_table = any(isinstance(size, int) for size in requirement.dims[1:])
        return "position table" if is_table else "index range", node.key
    if code is RESHAPE_SIZE and not _is_least_size(requirement.condition):
        return "size fixed in a Reshape" if _is_fixed(requirement) else "Reshape", node.key
    if code not in (BROADCAST_MISMATCH, DIM_MISMATCH) or all(map(_only_adds, requirement.dims)):
        return requirement.need, node.key
    trails = inference.diagnosis.trails(requirement)
    near = (step for trail in trails for step in trail.steps[:_NEAR])
    for step in near if _is_limit(requirement) else ():
        if isinstance(_size_before(inference, step, Use.SHIFTED), int):
            return "position table", step.node.key
    if any(map(_constant, trails)):
        return "size of a constant", node.key
    if any(_upsamples(inference, step) for trail in trails for step in _makers(trail)[:3]):
        return "skip connection", node.key
    for trail in trails:
        is_baked = trail.origin and trail.origin.node.op_type in _CONSTANTS
        if trail.prime and trail.prime.node.op_type == "Reshape" and is_baked:
            return "size fixed in a Reshape", trail.prime.node.key
    return requirement.need, node.key


def _only_adds(dim: Dim) -> bool:
    """Return whether a size just adds or broadcasts dims, so that no table or scale is in it."""
    if isinstance(dim, Apply):
        return dim.function is Function.BROADCAST and all(map(_only_adds, dim.arguments))
    if isinstance(dim, int) or dim.constant:
        return False
    return isinstance(dim, Symbol) or all(
        factor == len(atoms) == 1 and _only_adds(atoms[0]) for atoms, factor in dim.terms
    )


def _makers(trail: Trail) -> list[TraceStep]:
    return [step for step in trail.steps if step.role >= Role.MAKES]


def _constant(trail: Trail) -> bool:
    """Return whether the trail's dim is an axis of a constant."""
    origin = trail.origin
    return bool(origin and origin.node.op_type in _CONSTANTS and origin.axis is not None)


def _size_before(inference: Inference, step: TraceStep, use: Use) -> Dim | None:
    """Return the size of the one axis from which a step makes its dim by `use`."""
    axes = inference.axes(step.node) if step.role is Role.MAKES else None
    if axes and step.axis is not None and step.tensor in step.node.outputs:
        match axes.sources(step.node.outputs.index(step.tensor), step.axis):
            case [link] if link.use is use:
                return inference.value(step.node.inputs[link.input]).shape[link.axis]
    return None


def _upsamples(inference: Inference, step: TraceStep) -> bool:
    sizes = (_size_before(inference, step, Use.MIXED), step.dim)
    before, after = (size and Substitution(lambda _: _LARGE)(size) for size in sizes)
    return isinstance(before, int) and isinstance(after, int) and 2 * after >= 3 * before


def _is_limit(requirement: Requirement) -> bool:
    """Return whether a size is cut to a table's length, as in `min(sequence, 512)`."""
    return any(isinstance(dim, Apply) and dim.function is Function.MIN for dim in requirement.dims)


def _is_fixed(requirement: Requirement) -> bool:
    """Return whether sizes must come to a number, as opposed to dividing or matching others."""
    parts = comparisons(requirement.condition)
    is_one_sided = all(len(_signs(part)) == 1 for part in parts)
    return is_one_sided and "%" not in str(requirement.condition)


def _is_least_size(condition: Condition) -> bool:
    is_bound = isinstance(condition, Compare) and condition.relation is Relation.GE
    return is_bound and all(_signs(part) == {True} for part in comparisons(condition))


def _signs(comparison: Compare) -> set[bool]:
    return {factor > 0 for _, factor in comparison.difference.terms}
