"""The target `onnxruntime`: whether a session opens on the CPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeir.plugin import Context, Graph, Inference, Node, Severity, Sizes
from shapeir_passes.targets.attributes import attribute_objections
from shapeir_passes.targets.calls import Call, call_of
from shapeir_passes.targets.catalogue import Release, catalogue
from shapeir_passes.targets.codes import (
    OLDEST_RELEASE,
    TARGET_OPERATOR,
    TARGET_UNCHECKED,
    TARGET_VERSION,
)
from shapeir_passes.targets.forms import form_objections
from shapeir_passes.targets.kernels import Kernels
from shapeir_passes.targets.storage import storage_objections
from shapeir_passes.targets.survey import Objection, Survey, spans

Objections = list[tuple[Node | None, Objection]]

_FOLDS_BRANCHES = "1.17"


def check(context: Context, versions: Sequence[str]) -> None:
    releases = catalogue().releases
    survey = Survey(context, "onnxruntime", [release.name for release in releases])
    found = _objections(survey, releases)
    on_every_run = [*form_objections(survey)]
    for name in versions:
        for node, objection in (*found[name], *on_every_run):
            survey.add(node, objection, name)
    survey.report()
    has_errors = any(finding.severity is Severity.ERROR for finding in context.graph.findings)
    if not (has_errors or context.inference.errors):
        _name_oldest(context, found)


def _objections(survey: Survey, releases: Sequence[Release]) -> dict[str, Objections]:
    graph, kernels = survey.graph, Kernels()
    alike: dict[Call, list[Node]] = {}
    for node in survey.operators:
        if node.op_type != "Constant" or node.domain:  # it becomes an initializer
            alike.setdefault(call_of(graph, node), []).append(node)
    stored = [*storage_objections(survey)]
    unimported = [*unimported_functions(graph)]
    found: dict[str, Objections] = {}
    for release in releases:
        objections = found[release.name] = [
            *((None, objection) for objection in ir_objections(graph, release)),
            *((None, objection) for objection in opset_objections(graph, release)),
            *((node, objection) for node, objection, since in stored if release.is_at_least(since)),
            *unimported,
            *attribute_objections(survey, release),
        ]
        for call, nodes in alike.items():
            if not is_too_new(call, release) and (objection := kernels.objection(call, release)):
                for node in nodes:
                    may_go = objection.is_late and is_removable(node, survey.context, release)
                    objections.append((node, _softened(objection) if may_go else objection))
    return found


def is_too_new(call: Call, release: Release) -> bool:
    return release.opset_for(call) > release.opsets.get(call.domain, float("inf"))


def ir_objections(graph: Graph, release: Release) -> Iterator[Objection]:
    version = graph.file.proto.ir_version
    if not graph.file.proto.HasField("ir_version"):
        phrase = "a model must state its IR version"
        yield Objection(TARGET_VERSION, phrase, facts={"ir_version": ""})
    elif version > release.ir_version:
        ceiling = f"onnxruntime {release.name} reads up to IR version {release.ir_version}"
        phrase = f"IR version {version} is too new"
        yield Objection(TARGET_VERSION, phrase, ceiling, facts={"ir_version": version})


def opset_objections(graph: Graph, release: Release) -> Iterator[Objection]:
    imports = dict.fromkeys(pair for body in graph.bodies for pair in body.opsets.items())
    for domain, opset in imports:
        if opset > release.opsets.get(domain, opset):
            ceiling = f"onnxruntime {release.name} reads up to opset {release.opsets[domain]}"
            facts = {"opset": opset, "domain": domain or "ai.onnx"}
            phrase = f"opset {opset} of {facts['domain']} is too new"
            yield Objection(TARGET_VERSION, phrase, ceiling, facts=facts)


def unimported_functions(graph: Graph) -> Iterator[tuple[Node, Objection]]:
    """Yield the calls into a domain that is not imported. Only its own domains need no import."""
    for domain, node in graph.unimported.items():
        if node.is_function_call and domain not in catalogue().releases[-1].opsets:
            phrase = f"a function of {domain} cannot be called without an import of that domain"
            yield node, Objection(TARGET_OPERATOR, phrase, "add it to `opset_import`")


def _softened(objection: Objection) -> Objection:
    phrase = f"{objection.phrase}, so the model loads only if the optimiser removes the node"
    return replace(objection, phrase=phrase, severity=Severity.WARNING)


def is_removable(node: Node, context: Context, release: Release) -> bool:
    inference = context.analyses.at(Sizes()).inference  # the runtime knows no given sizes
    folds_branches = release.is_at_least(_FOLDS_BRANCHES)
    return _is_only_measured(node, inference) or (folds_branches and _is_dead(node, inference))


def _is_only_measured(node: Node, inference: Inference) -> bool:
    readers = [reader for name in node.outputs for reader in inference.graph.readers(name)]
    shapes = (inference.value(name).shape for name in node.outputs if name)
    return {reader.op_type for reader in readers} == {"Shape"} and all(s.is_static for s in shapes)


def _is_dead(node: Node, inference: Inference) -> bool:
    while node.owner and not inference.runs(node):
        node = node.owner
        if node.op_type == "If" and inference.graph.small_constant(node.inputs[0]) is not None:
            return True
    return False


def _name_oldest(context: Context, found: dict[str, Objections]) -> None:
    names = list(found)
    refusals = {
        name: [objection for _, objection in found[name] if objection.is_error] for name in names
    }
    oldest = next((name for name in names if not refusals[name]), None)
    if oldest is None:
        message = f"no release of onnxruntime from {names[0]} to {names[-1]} loads the model"
        context.report(OLDEST_RELEASE, None, message, facts={"oldest": ""})
        return
    index = names.index(oldest)
    among = "" if index else " known"
    message = f"onnxruntime {oldest} is the oldest{among} release that loads the model"
    facts = {"oldest": oldest, "as_far_as": "", "fails_on": ""}
    if any(objection.code is TARGET_UNCHECKED for _, objection in found[oldest]):
        facts["as_far_as"] = "checked"
        message += ", as far as could be checked"
    if later := [name for name in names[index:] if refusals[name]]:
        facts["fails_on"] = spans(later, names)
        message += f", but it fails on {facts['fails_on']}"
    before = names[index - 1]
    cause = f"on {before}, {refusals[before][0].phrase}" if index else None
    context.report(OLDEST_RELEASE, None, message, cause=cause, facts=facts)
