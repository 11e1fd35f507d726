"""The target `openvino`: whether a model compiles on its CPU plugin, which has no fallback."""

from collections.abc import Iterator, Sequence

from shapeir.plugin import Context, DType, Graph, Node, innermost
from shapeir_passes.targets.calls import UNKNOWN, is_newer_than_onnx
from shapeir_passes.targets.candidate import Candidate, breaches
from shapeir_passes.targets.codes import (
    TARGET_DTYPE,
    TARGET_LIMIT,
    TARGET_OPERATOR,
    TARGET_UNCHECKED,
)
from shapeir_passes.targets.limits import rules_of
from shapeir_passes.targets.openvino.containers import SEQUENCE_RULES, port_objections
from shapeir_passes.targets.openvino.differences import differences
from shapeir_passes.targets.openvino.rules import COMPILING_RULES, READING_RULES
from shapeir_passes.targets.operands import Origins
from shapeir_passes.targets.probed import Probed
from shapeir_passes.targets.survey import NEWER_OPSET, UNTYPED, Objection, Survey
from shapeir_passes.targets.tables import read_table, table_key

_UNPROBED = Objection(TARGET_UNCHECKED, "this operator, version or type was not tried on it")


def check(context: Context, versions: Sequence[str]) -> None:
    survey = Survey(context, "openvino", versions)
    for node, objection in _Compilation(survey).objections():
        survey.add(node, objection, versions[0])
    survey.report()


class _Compilation:
    """OpenVINO first converts every node that an output needs, and only then folds constants."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.context, self.graph = survey, survey.context, survey.graph
        self.origins = self.context.analyses.get(Origins)
        table = read_table("openvino")
        self.probed = Probed(table["probed"])
        self.lacks, self.takes = (frozenset(table[key].split()) for key in ("lacks", "takes"))
        self.domains = table["domains"]
        self.unreadable = frozenset(map(DType.parse, table["unreadable_types"].split()))
        self.rules = rules_of(table["limits"], {**READING_RULES, **SEQUENCE_RULES})

    def objections(self) -> Iterator[tuple[Node, Objection]]:
        yield from port_objections(self.context.inference)
        for node in (*self.graph.inputs, *self.graph.stored):
            if (dtype := self._dtype(node.outputs[0])) in self.unreadable:
                yield node, Objection(TARGET_DTYPE, f"{dtype} is not supported")
        for node in _needed(self.graph):
            if lack := self._lack(node):
                yield node, lack
            elif self.survey.is_judged(node):
                yield from ((node, objection) for objection in self._form(node))

    def _dtype(self, tensor: str) -> DType:
        return innermost(self.graph.type_of(tensor)).dtype

    def _lack(self, node: Node) -> Objection | None:
        """Return the objection to an operator that has no conversion in any form."""
        is_lacking = node.domain not in self.domains or _key(node) in self.lacks
        if node.is_function_call:
            # A function is ignored, so its call converts only if it has a known operator's name.
            if is_lacking or not self.probed.rows.get(_key(node)):
                advice = "inline them with onnx.inliner.inline_local_functions"
                return Objection(TARGET_OPERATOR, "local functions are not supported", advice)
        elif is_lacking and self.survey.is_judged(node):
            advice = "replace it, or register an extension that converts it"
            return Objection(TARGET_OPERATOR, f"{node.operator} is not supported", advice)
        return None

    def _form(self, node: Node) -> Iterator[Objection]:
        candidate = Candidate(self.context, node)
        found = [*breaches(candidate, self.rules.get(node.op_type, ()))]
        is_folded = self.origins.constant.issuperset(filter(None, node.outputs))
        if self.context.inference.runs(node):
            if not is_folded:
                found += breaches(candidate, COMPILING_RULES.get(node.op_type, ()))
            yield from differences(candidate)
        if _key(node) not in self.takes and not any(each.is_error for each in found):
            found += self._as_probed(node)
        yield from found

    def _as_probed(self, node: Node) -> Iterator[Objection]:
        if any(self._dtype(name) in self.unreadable for name in node.inputs if name):
            return  # it is reported where the type starts
        answer = self.probed.answer_for(self.graph, self.origins, node)
        if answer.refusal:
            code = TARGET_OPERATOR
            if answer.feature:
                code = TARGET_DTYPE if answer.feature.kind == "type" else TARGET_LIMIT
            yield Objection(code, f"{node.operator} {answer.refusal}")
        elif is_newer_than_onnx(node.domain, node.opset):
            yield NEWER_OPSET
        elif not answer.is_known:
            yield UNTYPED if answer.feature and answer.feature.value == UNKNOWN else _UNPROBED


def _key(node: Node) -> str:
    return table_key(node.domain, node.op_type)


def _needed(graph: Graph) -> list[Node]:
    """Return the operators that an output needs, but for those in functions, which are not read."""
    tensors, nodes = {*graph.main.outputs}, []
    for node in reversed(graph.operators()):
        if not tensors.isdisjoint(node.outputs) and not node.body.in_function:
            tensors.update(filter(None, node.reads))
            nodes.append(node)
    return nodes[::-1]
