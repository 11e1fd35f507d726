"""Repairs for the faults that loading finds: the order of nodes, their names, and imports."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from shapeir.plugin import Analyses, Context, Finding, Node, counted, listed, repairs


@repairs("unsorted-nodes")
def sort_nodes(context: Context, finding: Finding) -> str:
    context.edit.sort()
    return "sorted the nodes"


@repairs("duplicate-node-name")
def rename_twins(context: Context, finding: Finding) -> str:
    first = context.graph.node(finding.node or "")
    name, taken = first.proto.name, context.analyses.get(_by_name)
    twins = [node for node in taken[first.body, name] if node is not first]
    stem = name if isinstance(name, str) else first.op_type  # else it is no UTF-8
    numbered = (f"{stem}_{number}" for number in count(2))
    for node, new in zip(twins, (new for new in numbered if (first.body, new) not in taken)):
        context.edit.rename(node, new)
    return f"renamed {counted(len(twins), 'other node')} of the same name"


def _by_name(analyses: Analyses) -> Mapping[tuple[Any, str | bytes], Sequence[Node]]:
    nodes: dict[tuple[Any, str | bytes], list[Node]] = {}
    for node in analyses.graph.operators():
        nodes.setdefault((node.body, node.proto.name), []).append(node)
    return nodes


@repairs("outer-output")
def return_through_identity(context: Context, finding: Finding) -> str | None:
    owner = context.graph.node(finding.node or "")
    if owner.is_function_call:
        return None
    for role, body in owner.bodies.items():
        for tensor in dict.fromkeys(body.outputs):
            source, name = context.graph.producers.get(tensor), tensor.rpartition(" > ")[2]
            # A node has one finding for each such tensor of each of its subgraphs.
            is_meant = finding.message.startswith(f"the {role} of {owner.op_type} returns '{name}'")
            if is_meant and source and source.body is not body:
                for slot in (slot for slot, other in enumerate(body.outputs) if other == tensor):
                    context.edit.return_through_identity(owner, role, slot)
                return f"the {role} returns '{name}' through an Identity"
    return None


@repairs("missing-opset")
def import_opset(context: Context, finding: Finding) -> str | None:
    from shapeir_passes.targets.lowest_versions import assumed_opset

    graph = context.graph
    domains = [graph.node(finding.node).domain] if finding.node else ["", *graph.unimported]
    failed = {fault.node for fault in context.inference.errors}
    versions = {}
    for domain in domains:
        nodes = [node for node in graph.operators(domain=domain) if node.opset is None]
        # A node that fails in the newest opset was written for another, and nothing says which.
        if any(node in failed or node.body.in_function for node in nodes):
            return None
        versions[domain] = assumed_opset(domain, {node.op_type for node in nodes})
    for domain, version in versions.items():
        context.edit.set_opset(domain, version)
    imports = (f"{domain or 'ai.onnx'} {version}" for domain, version in versions.items())
    return f"imported {listed(imports)}"
