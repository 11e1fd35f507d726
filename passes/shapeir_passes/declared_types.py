"""Checks what a model declares about its tensors against what was inferred."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from shapeir.plugin import (
    Claim,
    Code,
    Context,
    Dim,
    Node,
    Origin,
    Pass,
    Severity,
    Symbol,
    TensorShape,
    Type,
    claims,
    describe,
    eq,
    innermost,
    origin_of,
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
    "other runtimes trust them. A fixed size on an output can also betray a baked-in batch.",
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
        judge = _Judge(context)
        found = {
            contradiction.claim.tensor: contradiction for contradiction in judge.contradictions()
        }
        for code in (DECLARED_TYPE, DECLARED_SHAPE):
            wrong = {
                tensor for tensor, contradiction in found.items() if contradiction.code is code
            }
            following = _downstream(context, wrong) if wrong else set()
            for tensor, contradiction in found.items():
                if contradiction.code is code and tensor not in following:
                    _report(context, contradiction)
        return judge.doubted


class _Judge:
    def __init__(self, context: Context) -> None:
        self.context, self.inference = context, context.inference
        self.doubted: list[Claim] = []

    def contradictions(self) -> Iterator[_Contradiction]:
        verdicts: dict[tuple[int, int, bool], tuple[Code, str] | None] = {}
        doubts: dict[tuple[int, int, bool], bool] = {}
        for claim in claims(self.context.graph):
            actual, node = self.context.graph.type_of(claim.tensor), claim.producer
            is_strict = _rank_is_enforced(node)
            key = (id(claim.type), id(actual), is_strict)  # equal types are mostly one object
            if key not in verdicts:
                verdicts[key] = self._verdict(claim.type, actual, is_strict)
                doubts[key] = _is_doubtful(claim.type, actual)
            if doubts[key]:
                self.doubted.append(claim)
            if verdict := verdicts[key]:
                yield _Contradiction(verdict[0], claim, verdict[1])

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
            if (detail := self._dim(claimed_dim, found_dim)) is not None:
                return DECLARED_SHAPE, detail
        return None

    def _dim(self, claimed: Dim, actual: Dim) -> str | None:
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
        return f", which agrees only where {holds}" if origin_of(actual) is Origin.INPUT else None


def _is_doubtful(declared: Type, actual: Type) -> bool:
    if not (isinstance(declared, TensorShape) and isinstance(actual, TensorShape)):
        return False
    if not declared.has_rank:
        return False
    if not actual.has_rank or declared.rank != actual.rank:
        return True
    return any(isinstance(size, int) and size != dim for size, dim in zip(declared, actual))


def _rank_is_enforced(node: Node) -> bool:
    """Return whether it is the input of a subgraph, whose rank onnxruntime checks but in a Loop."""
    return node.op_type == "input" and node.owner is not None and node.owner.op_type != "Loop"


def _downstream(context: Context, wrong: Iterable[str]) -> set[str]:
    """Return the tensors whose claims are wrong only because of an earlier one, or of an error."""
    failed = {fault.node for fault in context.inference.errors}
    errors = (
        finding for finding in context.inference.findings if finding.severity is Severity.ERROR
    )
    failed.update(context.graph.node(key) for finding in errors for key in finding.related[:1])
    sources, following = set(wrong), set()
    for node in context.graph.operators():
        if node in failed or not sources.isdisjoint(_read(node)):
            following.update(node.outputs)
            sources.update(node.outputs)
    return following


def _read(node: Node) -> Iterator[str]:
    yield from node.inputs
    for body in node.bodies.values():
        yield from body.outputs


def _report(context: Context, found: _Contradiction) -> None:
    claim, node = found.claim, found.claim.producer
    actual = context.graph.type_of(claim.tensor)
    same_dtype = innermost(claim.type).dtype is innermost(actual).dtype
    spell = str if same_dtype and type(actual) is type(claim.type) else describe
    declared = spell(claim.type).replace(str(Claim.OPEN), "?")
    message = f"'{claim.tensor}' is declared as {declared}, but is {spell(actual)}{found.detail}"
    place = node.owner if node.owner and node.op_type == "input" else node
    context.report(found.code, place, message, related=[node])
