"""Checks what a model declares about its tensors against what was inferred."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx

from shapeir.plugin import (
    Analyses,
    Claim,
    Code,
    Context,
    Dim,
    Finding,
    Inference,
    Node,
    Origin,
    Pass,
    Severity,
    Symbol,
    TensorShape,
    Type,
    claims,
    counted,
    describe,
    eq,
    innermost,
    origin_of,
    repairs,
)

DECLARED_TYPE = Code(
    "declared-type",
    "A tensor is declared with a type that it does not have.",
    reason="onnxruntime refuses a wrong element type anywhere, and a wrong rank on the input of a "
    "subgraph.",
    example="g (float[4] x) => (float16[4] y) { y = Relu(x) }",
    fix="A conversion to float16 often rewrites the annotations but not a Cast. Correct whichever "
    "is wrong. `shapeir infer -o` writes fresh annotations.",
)
DECLARED_SHAPE = Code(
    "declared-shape",
    "A tensor is declared with a shape that it does not always have.",
    Severity.WARNING,
    reason="onnxruntime mostly runs such a model, but it plans buffers by the annotations, and "
    "other runtimes trust them. A fixed size on an output can also mean that the export fixed the "
    "batch size.",
    example="g (float[N,8] x) => (float[1,8] y) <int64[2] s = {1, -1}> { y = Reshape(x, s) }",
    fix="If the annotation is stale, as after editing the inputs, `shapeir infer -o` writes fresh "
    "ones. If it says what was meant, correct the node.",
)


@dataclass(frozen=True)
class _Contradiction:
    code: Code
    claim: Claim
    detail: str = ""


@dataclass(frozen=True)
class DeclaredTypes(Pass[Sequence[Claim]]):
    """Checks `value_info`, declared outputs and the inputs of subgraphs."""

    def run(self, context: Context) -> Sequence[Claim]:
        """Return the claims that state a rank or a size which inference does not confirm."""
        judge = _Judge(context.inference)
        found = {
            contradiction.claim.tensor: contradiction for contradiction in judge.contradictions()
        }
        for code in (DECLARED_TYPE, DECLARED_SHAPE):
            wrong = {
                tensor for tensor, contradiction in found.items() if contradiction.code is code
            }
            following = _downstream(context.inference, wrong) if wrong else set()
            for tensor, contradiction in found.items():
                if contradiction.code is code and tensor not in following:
                    _report(context, contradiction)
        return judge.doubted


class _Judge:
    def __init__(self, inference: Inference) -> None:
        self.graph, self.inference = inference.graph, inference
        self.doubted: list[Claim] = []

    def contradictions(self) -> Iterator[_Contradiction]:
        verdicts: dict[tuple[int, int, bool], tuple[Code, str] | None] = {}
        doubts: dict[tuple[int, int, bool], bool] = {}
        for claim in claims(self.graph):
            actual, node = self.graph.type_of(claim.tensor), claim.producer
            is_strict = self._rank_is_enforced(node)
            key = (id(claim.type), id(actual), is_strict)  # equal types are mostly one object
            if key not in verdicts:
                verdicts[key] = self._verdict(claim.type, actual, is_strict)
                doubts[key] = _is_doubtful(claim.type, actual)
            if doubts[key]:
                self.doubted.append(claim)
            if verdict := verdicts[key]:
                yield _Contradiction(verdict[0], claim, verdict[1])

    def _rank_is_enforced(self, node: Node) -> bool:
        """Return whether it is the input of a body, unless of a loop that may change its rank."""
        owner = node.owner if node.op_type == "input" else None
        return owner is not None and not self.inference.control.of(owner).counter

    def _verdict(self, declared: Type, actual: Type, is_strict: bool) -> tuple[Code, str] | None:
        claimed, found = innermost(declared), innermost(actual)
        agree = claimed.dtype is found.dtype and type(declared) is type(actual)
        if claimed.dtype and found.dtype and not agree:
            return DECLARED_TYPE, ""
        if not (isinstance(actual, TensorShape) and claimed.has_rank and found.has_rank):
            return None
        if claimed.rank != found.rank:
            code = DECLARED_TYPE if is_strict else DECLARED_SHAPE
            return code, ""
        for claimed_dim, found_dim in zip(claimed, found):
            if (detail := self.dim(claimed_dim, found_dim)) is not None:
                return DECLARED_SHAPE, detail
        return None

    def dim(self, claimed: Dim, actual: Dim) -> str | None:
        """Return what to add about a dim that is declared wrongly, or None if it may be right."""
        if claimed is Claim.OPEN or origin_of(actual) >= Origin.UNKNOWN:
            return None
        meant = self.inference.dims.get(claimed.name) if isinstance(claimed, Symbol) else claimed
        if meant is None:
            return None
        holds = self.inference.facts.reduce(eq(meant, actual))
        if holds is False:
            return ""
        if holds is True or isinstance(claimed, Symbol):
            return None
        return f", which matches only if {holds}" if origin_of(actual) is Origin.INPUT else None


def _is_doubtful(declared: Type, actual: Type) -> bool:
    if not (isinstance(declared, TensorShape) and isinstance(actual, TensorShape)):
        return False
    if not declared.has_rank:
        return False
    if not actual.has_rank or declared.rank != actual.rank:
        return True
    return any(isinstance(size, int) and size != dim for size, dim in zip(declared, actual))


def _downstream(inference: Inference, wrong: Iterable[str]) -> set[str]:
    """Return the tensors whose claims are wrong only because of an earlier one, or of an error."""
    failed = {fault.node for fault in inference.errors}
    errors = (finding for finding in inference.findings if finding.severity is Severity.ERROR)
    failed.update(inference.graph.node(key) for finding in errors for key in finding.related[:1])
    sources, following = set(wrong), set()
    for node in inference.graph.operators():
        if node in failed or not sources.isdisjoint(node.reads):
            following.update(node.outputs)
            sources.update(node.outputs)
    return following


def _report(context: Context, found: _Contradiction) -> None:
    claim, node = found.claim, found.claim.producer
    actual = context.graph.type_of(claim.tensor)
    same_dtype = innermost(claim.type).dtype is innermost(actual).dtype
    spell = str if same_dtype and type(actual) is type(claim.type) else describe
    declared = spell(claim.type).replace(str(Claim.OPEN), "?")
    message = f"'{claim.tensor}' is declared as {declared}, but is {spell(actual)}{found.detail}"
    context.report(found.code, _place(node), message, related=[node])


def _place(producer: Node) -> Node:
    return producer.owner if producer.owner and producer.op_type == "input" else producer


@repairs(DECLARED_TYPE, DECLARED_SHAPE)
def correct_claims(context: Context, finding: Finding) -> str | None:
    wrong = context.analyses.get(_wrong_claims, finding.code).get(finding.node or "", ())
    if not wrong or not _is_only_a_note(context, wrong[0]):
        return None
    repaired = [claim for claim in wrong if _is_only_a_note(context, claim)]
    for claim in repaired:
        withdraw(context, claim)
    first, *others = dict.fromkeys(claim.tensor for claim in repaired)
    more = f" and of {counted(len(others), 'other tensor')}" if others else ""
    return f"removed the wrong annotation of '{first}'{more}"


def _wrong_claims(analyses: Analyses, code: str) -> Mapping[str, Sequence[Claim]]:
    """Return the wrong claims that each node's finding stands for, its own first."""
    graph, inference = analyses.graph, analyses.inference
    after_errors = _downstream(inference, ())
    wrong: dict[str, list[Claim]] = {}
    for found in _Judge(inference).contradictions():
        if found.code.name == code and found.claim.tensor not in after_errors:
            wrong.setdefault(found.claim.tensor, []).append(found.claim)
    places = {tensor: _place(graph.producers[tensor]).key for tensor in wrong}
    following: dict[str, None] = {}
    for node in graph.operators():
        if place := next((places[name] for name in node.reads if name in places), None):
            places.update(dict.fromkeys(filter(None, node.outputs), place))
            following.update(dict.fromkeys(node.outputs))
    groups: dict[str, list[Claim]] = {}
    for tensor in sorted(wrong, key=following.__contains__):
        groups.setdefault(places[tensor], []).extend(wrong[tensor])
    return groups


def _is_only_a_note(context: Context, claim: Claim) -> bool:
    """Return False for the element type of an output, where the node may be what is wrong."""
    if _shapes_an_empty_result(context, claim):
        return False
    actual, source = context.graph.type_of(claim.tensor), claim.producer
    dtypes = {innermost(claim.type).dtype, innermost(actual).dtype}
    if type(claim.type) is type(actual) and (len(dtypes) == 1 or not all(dtypes)):
        return True
    is_passed_in = source.owner is not None and source.op_type == "input"
    return not is_passed_in and claim.tensor not in source.body.outputs


def _shapes_an_empty_result(context: Context, claim: Claim) -> bool:
    """Return whether a claim is on what a loop collects, which has that shape after no trips."""
    owner, analyses = claim.producer.owner, context.analyses
    collected = context.inference.control.of(owner).collected if owner else ()
    results = (transfer.target for transfer in collected if transfer.source == claim.tensor)
    return any(not analyses.exact_inference.value(name).shape.has_rank for name in results)


def withdraw(context: Context, claim: Claim) -> None:
    """Drop a tensor's annotations. An output of the model keeps what is known of its shape."""
    context.edit.drop_annotations([claim.tensor])
    actual, judge = context.shape(claim.tensor), _Judge(context.inference)
    readers = context.graph.readers(claim.tensor)
    # A runtime folds a declared size into the nodes that read it, so it must hold on any input.
    is_read = any(reader.is_operator for reader in readers)
    for output in readers:
        if output.is_operator or not output.proto.type.HasField("tensor_type"):
            continue
        kind = onnx.TypeProto()
        kind.CopyFrom(output.proto.type)
        shape = kind.tensor_type.shape
        if is_read and not context.analyses.exact_inference.value(claim.tensor).shape.has_rank:
            kind.tensor_type.ClearField("shape")
            context.edit.declare(output, kind)
            continue
        if actual.has_rank and len(shape.dim) != actual.rank:
            shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * actual.rank))
        for axis, stated in enumerate(shape.dim):
            size = actual[axis] if actual.has_rank else None
            name = stated.dim_param if isinstance(stated.dim_param, str) else ""
            meant = context.inference.dims.get(name)
            if name and (size is None or meant is None or judge.dim(meant, size) is None):
                continue
            stated.ClearField("value")
            if isinstance(size, int):
                if not is_read or _always_has(context, claim.tensor, axis, size):
                    stated.dim_value = size
            elif isinstance(size, Symbol) and size.name in _names_of_dims(context):
                stated.dim_param = size.name
        context.edit.declare(output, kind)


def _always_has(context: Context, tensor: str, axis: int, size: int) -> bool:
    shape = context.analyses.exact_inference.value(tensor).shape
    return shape.has_rank and shape.dims[axis : axis + 1] == (size,)


def _names_of_dims(context: Context) -> set[str]:
    """Return the names that the inputs give their dims in the file."""
    shapes = (node.proto.type.tensor_type.shape for node in context.graph.inputs)
    return {dim.dim_param for shape in shapes for dim in shape.dim}
