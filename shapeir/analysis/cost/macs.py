"""The multiply-accumulates of each operator, without its bias."""

from collections.abc import Callable
from functools import partial

from shapeir.analysis.cost.tables import MacTable
from shapeir.dims import Dim, maximum, product, total
from shapeir.graph import Node
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import innermost

Count = Callable[..., Dim | None]
Operand = TensorShape | None


def _result(node: Node, slot: int = 0) -> TensorShape:
    kind = node.shapes[slot] if slot < len(node.shapes) else None
    return innermost(kind) if kind else TensorShape(None)


def _at(inputs: tuple[Operand, ...], slot: int) -> TensorShape:
    return (inputs[slot] if slot < len(inputs) else None) or TensorShape(None)


def _has(inputs: tuple[Operand, ...], slot: int) -> bool:
    return slot < len(inputs) and inputs[slot] is not None


def convolution(node: Node, *inputs: Operand, weight: int = 1) -> Dim:
    """Each output element takes one filter."""
    return _result(node).elements() * _at(inputs, weight).elements(1)


def transposed_convolution(node: Node, *inputs: Operand) -> Dim:
    """Each input element takes one filter."""
    return _at(inputs, 0).elements() * _at(inputs, 1).elements(1)


def matmul(node: Node, *inputs: Operand) -> Dim:
    a = _at(inputs, 0)
    if node.attribute("transA") and a.rank > 1:
        return _result(node).elements() * a[0 if node.attribute("transBatchA") else -2]
    return _result(node).elements() * a[-1]


def linear_model(node: Node, *inputs: Operand) -> Dim:
    x = _at(inputs, 0)
    return (x[0] if x.rank > 1 else 1) * len(node.attribute("coefficients", ()))


def einsum(node: Node, *inputs: Operand) -> Dim:
    """Operands are contracted from left to right, and a label is summed once it is done with."""
    left, arrow, right = node.attribute("equation", "").replace(" ", "").partition("->")
    operands = [_labelled(term, _at(inputs, slot)) for slot, term in enumerate(left.split(","))]
    last_use = {label: slot for slot, sizes in enumerate(operands) for label in sizes}
    kept = {label for label in last_use if isinstance(label, int) or label in right}
    if not arrow:
        kept |= {label for label in left if left.count(label) == 1}
    held, counts = operands[0], []
    for slot, sizes in enumerate(operands[1:], 1):
        both = held | {label: maximum(size, held.get(label, size)) for label, size in sizes.items()}
        counts.append(product(both.values()))
        held = {
            label: size for label, size in both.items() if label in kept or last_use[label] > slot
        }
    return total(counts)


def _labelled(term: str, x: TensorShape) -> dict[str | int, Dim]:
    """Return the size of each label. The axes of an ellipsis are numbered from its end."""
    before, _, after = term.partition("...")
    labels: list[str | int] = [*before, *range(len(before) + len(after) - x.rank, 0), *after]
    return dict(zip(labels, x))


def recurrence(node: Node, *inputs: Operand) -> Dim:
    """Each step of each sample takes both weight matrices, in every direction."""
    x, w, r = (_at(inputs, slot) for slot in range(3))
    return x[0] * x[1] * (w.elements() + r.elements())


def _keys(node: Node, inputs: tuple[Operand, ...], past: int, own: Dim, axis: int = 2) -> Dim:
    """Return how many keys each query meets. A buffer that is shared counts in full."""
    if not _has(inputs, past):
        return own
    present = _result(node, 1)
    return present[axis] if present.has_rank else _at(inputs, past)[axis] + own


def attention(node: Node, *inputs: Operand, past: int = 4) -> Dim:
    """Queries meet all keys, and then the scores meet the values, whatever is masked."""
    q, k = _at(inputs, 0), _at(inputs, 1)
    return (q.elements() + _result(node).elements()) * _keys(node, inputs, past, k[-2])


def multi_head_attention(node: Node, *inputs: Operand, past: int = 6) -> Dim:
    q, y = _at(inputs, 0), _result(node)
    k = _at(inputs, 1) if _has(inputs, 1) else q
    queries = q.elements() if q.rank == 3 else y.elements()
    return (queries + y.elements()) * _keys(node, inputs, past, k[2 if k.rank == 4 else 1])


def group_query_attention(node: Node, *inputs: Operand) -> Dim:
    own = _at(inputs, 1 if _has(inputs, 1) else 0)[1]
    return 2 * _result(node).elements() * _keys(node, inputs, 3, own)


def projected_attention(node: Node, *inputs: Operand, past: int = 4) -> Dim:
    """onnxruntime's Attention makes its own queries, keys and values first."""
    x, weights, y = _at(inputs, 0), _at(inputs, 1), _result(node)
    width: Dim = node.attribute("qkv_hidden_sizes", (y[-1],))[0]
    keys = _keys(node, inputs, past, x[1], axis=3)
    return x[0] * x[1] * (weights.elements() + (width + y[-1]) * keys)


def linear_attention(node: Node, *inputs: Operand) -> Dim:
    """Each token writes the state and reads it, and a delta rule reads it once more."""
    x, state = _at(inputs, 0), _result(node, 1)
    passes = 2 if "delta" in node.attribute("update_rule", "gated_delta") else 1
    return passes * x[1] * state.elements() + _result(node).elements() * state[2]


def mixture_of_experts(node: Node, *inputs: Operand) -> Dim:
    """Each token takes the matrices of the `k` experts that it is routed to."""
    matrices = (_at(inputs, slot).elements(1) for slot in (2, 4, 6) if _has(inputs, slot))
    routes: int = node.attribute("k", 1)
    return _at(inputs, 0).elements(0, -1) * routes * total(matrices)


def _rows(domain: str, *rows: tuple[str, Count]) -> dict[str, Count]:
    return {f"{domain}{name}": count for names, count in rows for name in names.split()}


BUILT_IN = MacTable(
    _rows(
        "",
        ("Conv ConvInteger DeformConv CausalConvWithState", convolution),
        ("QLinearConv", partial(convolution, weight=3)),
        ("ConvTranspose", transposed_convolution),
        ("MatMul Gemm MatMulInteger QLinearMatMul GroupedMatMul", matmul),
        ("Einsum", einsum),
        ("RNN GRU LSTM", recurrence),
        ("Attention", attention),
        ("LinearAttention", linear_attention),
    )
    | _rows(
        "com.microsoft.",
        ("FusedConv NhwcConv NhwcFusedConv nchwc.Conv CausalConvWithState", convolution),
        ("QLinearConv", partial(convolution, weight=3)),
        ("ConvTransposeWithDynamicPads", transposed_convolution),
        ("FusedMatMul FusedMatMulActivation TransposeMatMul FusedGemm GemmFastGelu", matmul),
        ("QGemm GemmFloat8 DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16", matmul),
        ("MatMulNBits MatMulBnb4 MatMulFpQ4 MatMulPacked", matmul),
        ("MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight", matmul),
        ("DynamicQuantizeLSTM", recurrence),
        ("Attention DecoderMaskedSelfAttention", projected_attention),
        ("QAttention", partial(projected_attention, past=8)),
        ("MultiHeadAttention", multi_head_attention),
        ("DecoderMaskedMultiHeadAttention", partial(multi_head_attention, past=5)),
        ("GroupQueryAttention", group_query_attention),
        ("LinearAttention", linear_attention),
        ("MoE", mixture_of_experts),
    )
    | _rows("ai.onnx.ml.", ("LinearClassifier LinearRegressor", linear_model))
    | _rows("ai.onnx.preview.", ("FlexAttention", partial(attention, past=3)))
)

_KNOWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")
_HEAVY = ("Attention", "Conv", "GRU", "Gemm", "LSTM", "MatMul", "MoE", "SVM")


def may_multiply(node: Node) -> bool:
    """Return whether an operator that no table counts might do work that should count."""
    return node.domain not in _KNOWN_DOMAINS or any(word in node.op_type for word in _HEAVY)
