"""What the drawing of a finding shows: its causes, its marks and the sizes at which it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shapeir.analysis.contract.samples import typical
from shapeir.analysis.contract.search import example
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.findings import Culprit, Finding
from shapeir.findings.operators import DTYPE_MISMATCH
from shapeir.reports.page.structure import Structure
from shapeir.session.report import Report
from shapeir.wording import printable


def finding_fields(
    group: Sequence[Finding], report: Report, structure: Structure
) -> dict[str, Any]:
    """Return where the findings of a group are, and what to draw for the first."""
    first, nodes, tensors = group[0], structure.nodes, structure.tensors

    def blamed(culprit: Culprit) -> dict[str, Any]:
        slot, inputs = culprit.operand, report.graph.node(culprit.node).inputs
        return {
            "node": nodes[culprit.node],
            "attribute": culprit.attribute and printable(culprit.attribute),
            "operand": None if slot is None else tensors.get(inputs[slot]),
        }

    sizes = _failing_sizes(first, report)
    return {
        "severity": first.severity,
        "nodes": [nodes[finding.node] for finding in group if finding.node in nodes],
        "related": [nodes[key] for key in first.related if key in nodes],
        "culprits": [blamed(culprit) for culprit in first.culprits if culprit.node in nodes],
        "marks": [(tensors[name], axis) for name, axis in first.marks if name in tensors],
        "elements": [(tensors[name], at) for name, at in first.elements if name in tensors],
        "isAboutDtypes": first.code == DTYPE_MISMATCH.name,
        "sizes": [(name, str(size)) for name, size in sizes.items()],
    }


def _failing_sizes(finding: Finding, report: Report) -> Mapping[str, int]:
    """Return the finding's own sizes, or the start of ranges that fail throughout, completed."""
    inference, sizes = report.inference, dict(finding.sizes)
    if not sizes and any(fault.node.key == finding.node for fault in inference.errors):
        ranges = inference.given.items()
        sizes = {name: given.low for name, given in ranges if given.low != given.high}
    return _completed(sizes, report) if sizes else {}


def _completed(sizes: Mapping[str, int], report: Report) -> Mapping[str, int]:
    """Add a size for each other dim, so that every condition holds that still can."""
    contract = report.contract
    terms = contract.terms if contract.is_empty else contract.meant.terms
    facts, substitute = terms.facts(), Substitution.of(sizes)
    clauses = [each for each in terms.clauses if facts.assume(substitute.condition(each.condition))]
    domains = {
        dim: IntegerSet(sizes[dim.name], sizes[dim.name]) if dim.name in sizes else possible
        for dim, possible in terms.domains.items()
    }
    near = typical(report.inference.declared.values())
    others = example(replace(terms, domains=domains, clauses=clauses), sizes, near)
    return {**terms.tied({**(others or {}), **sizes}), **sizes}
