"""Finding a CPU kernel for a call, as onnxruntime does when it opens a session."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from shapeir.plugin import listed
from shapeir_passes.targets.calls import UNKNOWN, Call, is_newer_than_onnx, onnx_schema, readable
from shapeir_passes.targets.catalogue import Constraints, Release, Signature, catalogue
from shapeir_passes.targets.codes import TARGET_DTYPE, TARGET_OPERATOR, TARGET_UNCHECKED
from shapeir_passes.targets.inlining import expansion, is_well_formed
from shapeir_passes.targets.survey import NEWER_OPSET, UNTYPED, Objection

_BODIES_BY_OPSET = "1.17"
_UNKNOWN_BODY = Objection(TARGET_UNCHECKED, "the types inside an inlined operator are not known")


class Kernels:
    """Answers for the calls of one model, each worked out once."""

    def __init__(self) -> None:
        self._catalogue = catalogue()
        self.objection, self._expansion = cache(self._objection), cache(expansion)

    def inlined(self, call: Call, release: Release) -> list[Call] | None:
        """Return the calls that take the place of one for which the CPU has no kernel."""
        signature = self._catalogue.signature(call, release)
        if signature is None or signature.types:
            return None
        kernels = self._catalogue.kernels(call, signature.version, release)
        if serving_kernels(kernels, bindings(call, signature)):
            return None
        return self._expansion(call, release.opset_for(call), release.is_at_least(_BODIES_BY_OPSET))

    def _objection(self, call: Call, release: Release) -> Objection | None:
        """Return why a release cannot run a call, or may not."""
        if is_newer_than_onnx(call.domain, call.opset):
            return NEWER_OPSET
        signature = self._catalogue.signature(call, release)
        if signature is None:
            is_foreign = call.domain not in release.opsets
            lack = "needs a custom operator library" if is_foreign else "does not exist"
            return Objection(TARGET_OPERATOR, f"{call.operator} {lack}")
        if novelty := next(_novelties(call, signature), None):
            return novelty
        kernels = self._catalogue.kernels(call, signature.version, release)
        types = bindings(call, signature)
        serving = serving_kernels(kernels, types)
        if not serving and (body := self.inlined(call, release)) is not None:
            return self._judge_body(call, body, release)
        can_cast = "float16" in call.inputs and "(float16" not in " ".join(call.outputs)
        if not serving and can_cast:  # it casts tensors to float32 around the node
            widened = types | {name: "float" for name in types if types[name] == "float16"}
            serving = serving_kernels(kernels, widened)
        if serving:
            return doubt(serving, types)
        if kernels:
            return replace(_wrong_types(call, kernels, types), is_late=True)
        return replace(self._no_kernel(call, signature.version, release), is_late=True)

    def _judge_body(self, call: Call, body: Sequence[Call], release: Release) -> Objection | None:
        if not body and call.op_type == "SequenceMap":
            return None  # it becomes a Loop, whose sequence operators take every type
        if not all(map(is_well_formed, body)):
            types = listed(dict.fromkeys(map(readable, filter(None, call.inputs))))
            phrase = f"{call.op_type} has no CPU kernel for {types}, and its body is invalid here"
            return Objection(TARGET_DTYPE, phrase)
        return body_objection(call, [self.objection(inner, release) for inner in body])

    def _no_kernel(self, call: Call, version: int, release: Release) -> Objection:
        others = self._catalogue.kernel_versions(call, release)
        if not others:
            schema = onnx_schema(call.domain, call.op_type, call.opset)
            advice = f"it is inlined at opset {version}" if schema and schema.has_function else None
            return Objection(TARGET_OPERATOR, f"{call.operator} has no CPU kernel", advice)
        nearest = min(others, key=lambda other: abs(other - version))
        return Objection(
            TARGET_OPERATOR,
            f"{call.operator} has no CPU kernel for its version {version}",
            f"it has one at opset {nearest}",
        )


def body_objection(call: Call, answers: Sequence[Objection | None]) -> Objection | None:
    """Return the objection to an inlined operator, given that to each call in its body."""
    for inner in filter(None, answers):
        if inner.code is not TARGET_UNCHECKED:
            return replace(inner, phrase=f"{call.op_type} is inlined, and then {inner.phrase}")
    return _UNKNOWN_BODY if any(answers) or not answers else None


def _operands(call: Call, signature: Signature) -> list[tuple[str, str]]:
    return signature.inputs.paired(call.inputs) + signature.outputs.paired(call.outputs)


def bindings(call: Call, signature: Signature) -> dict[str, str]:
    """Return the type of each parameter, which the first operand that has it decides."""
    types: dict[str, str] = {}
    for name, spelling in _operands(call, signature):
        if types.get(name, UNKNOWN) == UNKNOWN:
            types[name] = spelling
    return types


def serving_kernels(kernels: Sequence[Constraints], types: Mapping[str, str]) -> list[Constraints]:
    return [kernel for kernel in kernels if not refused(kernel, types)]


def doubt(serving: Sequence[Constraints], types: Mapping[str, str]) -> Objection | None:
    """Return `UNTYPED` if each kernel that may serve a call rests on a type that is not known."""
    return UNTYPED if all(UNKNOWN in map(types.get, kernel) for kernel in serving) else None


def refused(kernel: Constraints, types: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, spelling in types.items()
        if spelling != UNKNOWN and name in kernel and spelling not in kernel[name]
    ]


def _novelties(call: Call, signature: Signature) -> Iterator[Objection]:
    """Yield what a call uses that one of onnxruntime's own operators lacks in this release."""
    if not signature.types:
        return
    for noun, formals, count in (
        ("inputs", signature.inputs, len(call.inputs)),
        ("outputs", signature.outputs, len(call.outputs)),
    ):
        if not formals.takes(count):
            yield Objection(TARGET_OPERATOR, f"{call.operator} cannot have {count} {noun}")
    known = signature.attributes
    for name in call.attributes:
        if known is not None and name not in known and not name.startswith("__"):
            yield Objection(TARGET_OPERATOR, f"{call.operator} has no attribute '{name}'")
    for name, spelling in _operands(call, signature):
        if refused(signature.types, {name: spelling}):
            yield Objection(TARGET_DTYPE, f"{call.operator} does not take {readable(spelling)}")


def _wrong_types(call: Call, kernels: Sequence[Constraints], types: Mapping[str, str]) -> Objection:
    refusals = [refused(kernel, types) for kernel in kernels]
    culprits = [name for name in types if all(name in names for names in refusals)]
    if not culprits:  # each type has a kernel, but no kernel has them all
        used = (types[name] for name in types if any(name in kernel for kernel in kernels))
        together = listed(map(readable, used))
        return Objection(TARGET_DTYPE, f"{call.operator} has no CPU kernel for {together} together")
    options = sorted({readable(spelling) for kernel in kernels for spelling in kernel[culprits[0]]})
    return Objection(
        TARGET_DTYPE,
        f"{call.operator} has no CPU kernel for {readable(types[culprits[0]])}",
        f"it has one for {listed(options, most=8)}",
    )
