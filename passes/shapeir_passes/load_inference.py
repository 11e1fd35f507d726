"""Finds the shapes over which onnxruntime refuses a model at load, although no run meets them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shapeir.plugin import Claim, Code, Context, Finding, Node, Pass, TensorShape, repairs
from shapeir_passes.declared_types import DeclaredTypes, withdraw

if TYPE_CHECKING:
    from shapeir_passes.targets.loader import Loader

STALE_ANNOTATION = Code(
    "stale-annotation",
    "onnxruntime believes a wrong annotation, and refuses a later node at load.",
    reason="When onnxruntime cannot infer a size, it uses the one in `value_info`. If that is "
    "wrong, a node that reads the tensor can seem to be at fault.",
    example="g (float[N,6] x, int64[2] s, float[6] w) => (float[?,6] y) <float[N,4] a> {\n"
    "  a = Reshape(x, s)\n  y = Mul(a, w)\n}",
    fix="Delete the annotation, or write fresh ones with `shapeir infer -o`.",
    supersedes="declared-shape",
)
BRANCH_STOPS_LOAD = Code(
    "branch-stops-load",
    "A node in a branch or a loop body has shapes that do not fit, so the model does not load.",
    reason="onnxruntime infers the shapes of every subgraph at load, even of one that never runs.",
    example="g (float[2,3] x) => (float[?,?] y) <bool c = {0}> {\n  y = If(c) <\n"
    "    then_branch = a () => (float[?,?] t) { t = MatMul(x, x) },\n"
    "    else_branch = b () => (float[?,?] e) { e = Relu(x) }>\n}",
    fix="This often follows from fixing the input sizes of a model that branches on them. Replace "
    "the If with the branch that is taken, or keep those dims dynamic.",
    supersedes="failing-branch",
)


@dataclass(frozen=True)
class LoadInference(Pass[None]):
    """Repeats onnxruntime's inference at load, where it may fail on what never runs."""

    def run(self, context: Context) -> None:
        graph, inference = context.graph, context.inference
        is_partly_idle = inference.control.has_idle_bodies
        doubted = context.result(DeclaredTypes) if context.has_result(DeclaredTypes) else ()
        if not (doubted or is_partly_idle) or graph.findings or inference.errors:
            return
        doubted = [claim for claim in doubted if _is_read(context, claim)]
        if not (doubted or is_partly_idle):
            return
        from shapeir_passes.targets.loader import Loader

        annotated = Loader(graph, believes_annotations=True)
        if not annotated.failures:
            return
        bare = Loader(graph, believes_annotations=False)
        blamed: set[str] = set()
        for node, reason in annotated.failures.items():
            suspects = () if node in bare.failures else _behind(context, node, doubted, annotated)
            if claim := next(iter(suspects), None):
                if claim.tensor not in blamed:
                    _report_annotation(context, claim, node, reason)
                blamed.add(claim.tensor)
            elif not inference.runs(node):
                _report_branch(context, node, reason)


@repairs(STALE_ANNOTATION)
def drop_believed(context: Context, finding: Finding) -> str | None:
    own = [claim for claim in context.result(DeclaredTypes) if claim.producer.key == finding.node]
    for claim in own:
        withdraw(context, claim)
    return f"dropped the annotation of '{own[0].tensor}'" if own else None


def _is_read(context: Context, claim: Claim) -> bool:
    return any(node.is_operator for node in context.graph.readers(claim.tensor))


def _behind(context: Context, node: Node, doubted: list[Claim], loader: Loader) -> Iterator[Claim]:
    """Yield the doubted claims that the loader believed on the way to `node`, nearest first."""
    believed = {claim.tensor: claim for claim in doubted if claim.tensor in loader.believed}
    tensors, seen = [*node.inputs], {*node.inputs}
    for tensor in tensors:
        if tensor in believed:
            yield believed[tensor]
        if source := context.graph.producers.get(tensor):
            crossing = (transfer.source for transfer in context.inference.control.into(tensor))
            earlier = [name for name in (*source.reads, *crossing) if name not in seen]
            seen.update(earlier)
            tensors += earlier


def _report_annotation(context: Context, claim: Claim, victim: Node, reason: str) -> None:
    assert isinstance(claim.type, TensorShape)
    declared = str(claim.type).replace(str(Claim.OPEN), "?")
    context.report(
        STALE_ANNOTATION,
        claim.producer,
        f"'{claim.tensor}' is declared as {declared}, and onnxruntime believes that, "
        f"so it refuses {victim.key} at load",
        related=[victim],
        cause=f"with that shape, {victim.op_type} fails: {reason}",
        help="`shapeir infer -o` writes fresh annotations",
    )


def _report_branch(context: Context, node: Node, reason: str) -> None:
    context.report(
        BRANCH_STOPS_LOAD,
        node,
        f"onnxruntime refuses {node.op_type} at load, even if its branch never runs",
        related=[node.owner] if node.owner else (),
        cause=f"onnx's shape inference says: {reason}",
    )
