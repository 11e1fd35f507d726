"""Finds the nodes that turn numbers into inf or NaN. Other modules word the common causes."""

from collections.abc import Iterator
from math import isinf, isnan

from shapeir.plugin import Code, Extent, Finding, Node, Severity, Trait, Witness, listed
from shapeir_passes.numerics import constants, epsilons, masked_rows, zero_times_inf
from shapeir_passes.numerics.model import Model
from shapeir_passes.numerics.starts import POLES, starts

NON_FINITE_VALUE = Code(
    "non-finite-value",
    "A node gives inf or NaN for values that the inputs can have, and that reaches an output.",
    Severity.WARNING,
    reason="It needs evidence: a range from `--value`, the range of a small integer type, or an "
    "infinite constant. It is an info if a whole row must hold the same number, as when a row of "
    "zeros is divided by its norm. What a Where, a Clip or a branch guards is not reported.",
    example="g (uint8[N] x) => (float[N] y) { f = Cast<to = 1>(x)  y = Exp(f) }",
    fix="Take the maximum off before an Exp, keep a divisor or a logarithm away from 0 with an "
    "epsilon, or compute in a wider type.",
)


def check(model: Model) -> Iterator[Finding]:
    for witness in _first_non_finite(model):
        if finding := _explained(model, witness):
            yield finding


def _first_non_finite(model: Model) -> Iterator[Witness]:
    """Yield each witness of an inf that comes from finite numbers, and each of a NaN."""
    tensors = [*dict.fromkeys((*model.stated_inputs, *starts(model)))]
    seen, followed = {*tensors}, set[Witness]()
    for tensor in tensors:
        witnesses = model.witnesses.of(tensor)
        for witness in witnesses:
            is_new = isnan(witness.number) or all(step.is_finite for step in witness.operands)
            if not witness.is_finite and witness.operands and is_new and not witness.node.bodies:
                yield witness
        if leads := [witness for witness in witnesses if _leads_on(model, witness, followed)]:
            followed.update(leads)
            for node, _ in model.copies.readers(tensor):
                tensors += (name for name in node.outputs if name and name not in seen)
                seen.update(node.outputs)


def _leads_on(model: Model, witness: Witness, followed: set[Witness]) -> bool:
    """Return whether a number is extreme, a 0 that follows from such a one, or from a range."""
    if isnan(witness.number):
        return False
    is_stated = any(name in model.stated_inputs for name, _ in witness.given)
    if witness.is_extreme or (is_stated and (abs(witness.number) > 1 or not witness.is_assumed)):
        return True
    return not witness.number and any(
        step.is_extreme or step in followed for step in witness.operands
    )


def _explained(model: Model, witness: Witness) -> Finding | None:
    """Return the finding for an inf or a NaN, or None if it is harmless or not shown to occur."""
    if witness.node.op_type.endswith("uantizeLinear"):
        return None  # its scale is reported
    origin = witness.extremes()[-1]
    is_pole = _is_pole(witness)
    # An extreme number that the model holds itself needs no evidence from the inputs.
    is_stored = not origin.operands and not origin.given - {(origin.tensor, origin.number)}
    is_stored &= origin is not witness and not _is_input(origin)
    if masked := masked_rows.emptied(model, witness):
        finding = masked
    elif is_stored and (product := zero_times_inf.explained(witness)):
        finding = product
    elif is_stored and isinf(witness.number) and model.narrows(witness.node):
        finding = constants.overflowed(witness)
    elif is_pole and (guard := epsilons.lost(model, witness)):
        finding = guard
    elif shown := _shown(model, witness, is_pole, is_stored):
        finding = shown
    else:
        return None
    # 1 / (1 + Exp(x)) is right when Exp overflows. After another overflow, the quotient is not.
    as_divisor = isinf(witness.number) and not is_pole and witness.node.op_type != "Exp"
    return finding if model.is_harmful(witness, as_divisor) else None


def _shown(model: Model, witness: Witness, is_pole: bool, is_stored: bool) -> Finding | None:
    """Return the general finding, if a constant or the ranges of the inputs are evidence for it."""
    inputs = [*filter(_is_input, witness.path())]
    stated = [step for step in inputs if step.tensor in model.stated_inputs]
    if is_pole and (witness.is_assumed or len(stated) < len(inputs)):
        return None
    # An inf that comes from the inputs is reported where it arises.
    follows_inf = isnan(witness.number) and not all(step.is_finite for step in witness.operands)
    is_shown = is_stored if follows_inf else bool(stated)
    return _general(model, witness, stated, is_pole) if is_shown else None


def _is_input(step: Witness) -> bool:
    return not (step.operands or step.pattern or step.is_assumed) and bool(step.given)


def _is_pole(witness: Witness) -> bool:
    """Return whether a node meets numbers for which it has no result, and does not overflow."""
    operands, op_type = witness.operands, witness.node.op_type
    meets_zero = op_type in POLES and not all(step.number for step in operands)
    is_undefined = isnan(witness.number) or meets_zero or op_type == "Atanh"
    return is_undefined and all(step.is_finite for step in operands)


def _general(model: Model, witness: Witness, inputs: list[Witness], is_pole: bool) -> Finding:
    node, dtype = witness.node, model.copies.dtype(witness.tensor)
    result = "NaN" if isnan(witness.number) else str(witness.number)
    operands = listed([*dict.fromkeys(f"{step.number:.6g}" for step in witness.operands)])
    path = [step.node for step in witness.path() if step.operands]
    needs_row = is_pole and any(_mixes(model, step) for step in witness.path())
    if inputs:
        cause = "that happens where " + listed([f"'{s.tensor}' is {s.number:.6g}" for s in inputs])
        cause += " all along a row" if needs_row else ""
    else:
        path = [step.node for step in witness.extremes()]
        cause = f"the {witness.extremes()[-1].number:.3g} comes from {path[-1].key}"
    return NON_FINITE_VALUE.at(
        node.key,
        f"{node.op_type} gives {result} in {dtype} for {operands}",
        related=[step.key for step in path[1:4]],
        cause=cause,
        culprits=[step.node.key for step in inputs or witness.extremes()[-1:]],
        help=_advice(node, is_pole, has_inputs=bool(inputs)),
        severity=Severity.INFO if needs_row else None,
    )


def _mixes(model: Model, step: Witness) -> bool:
    """Return whether a node needs many elements to hold the same number."""
    node = step.node
    if not node.is_operator or node.bodies or not step.given or step.extent is not Extent.ALL:
        return False
    return not model.inference.traits(node) & (Trait.ELEMENTWISE | Trait.COPIES | Trait.VIEW)


def _advice(node: Node, is_pole: bool, has_inputs: bool) -> str:
    if is_pole:
        return "keep the operand away from that value, with an epsilon, a Max or a Clip"
    if not has_inputs:
        return "use a finite constant that the type holds"
    if node.op_type == "Exp":
        return "take the maximum off first, or use an operator that does, such as Softmax"
    return "scale the values down first, or compute in a wider type"
