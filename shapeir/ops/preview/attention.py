"""Attention whose scores are changed by subgraphs."""

from functools import partial

from shapeir.inference import Op, rule
from shapeir.inference.bodies import Subgraph
from shapeir.ops import macs
from shapeir.ops.standard.attention import attended
from shapeir.ops.standard.quantization import dtype_named
from shapeir.tensor import DType, TensorShape


@rule(
    "FlexAttention",
    domain="ai.onnx.preview",
    axes="n ~h s d, n _ t d, n _ t e -> n ~h s e",
    macs=partial(macs.attention, past=3),
)
def flex_attention(
    op: Op, q: TensorShape, k: TensorShape, v: TensorShape, *, softmax_precision: int | None = None
) -> TensorShape:
    q, k, v = op.ranked(q, 4, "query"), op.ranked(k, 4, "key"), op.ranked(v, 4, "value")
    usual = DType.DOUBLE if q.dtype is DType.DOUBLE else DType.FLOAT
    dtype = dtype_named(op, "softmax_precision", softmax_precision or usual)
    scores = q.with_dim(3, k[2]).with_dtype(dtype)
    for name in filter(op.has, ("score_mod", "prob_mod")):
        (changed,) = Subgraph(op, name, 1, 1).run_surely([op.value_of(scores)])
        op.require_shape(changed.shape, scores.dims, f"result of {name}")
        op.require_dtype(changed.shape, dtype, name=f"result of {name}")
    return attended(op, q, k, v)
