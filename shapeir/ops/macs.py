"""The multiply-accumulates of operators, without their bias. Rules name these in `macs=`."""

from shapeir.dims import Dim, maximum, product, total
from shapeir.inference.mac_op import MacOp
from shapeir.tensor import TensorShape


def uncounted(op: MacOp) -> Dim | None:
    """The operator multiplies, but there is no formula for it, so a total is too small."""
    return None


def convolution(op: MacOp, weight: int = 1) -> Dim:
    """Each output element takes one filter."""
    return op.output().elements() * op.input(weight).elements(1)


def transposed_convolution(op: MacOp) -> Dim:
    """Each input element takes one filter."""
    return op.input(0).elements() * op.input(1).elements(1)


def matmul(op: MacOp) -> Dim:
    a = op.input(0)
    if op.attribute("transA") and a.rank > 1:
        return op.output().elements() * a[0 if op.attribute("transBatchA") else -2]
    return op.output().elements() * a[-1]


def linear_model(op: MacOp) -> Dim:
    x = op.input(0)
    return (x[0] if x.rank > 1 else 1) * len(op.attribute("coefficients", ()))


def einsum(op: MacOp) -> Dim:
    """Operands are contracted from left to right, and a label is summed once it is done with."""
    left, arrow, right = op.attribute("equation", "").replace(" ", "").partition("->")
    operands = [_labelled(term, op.input(slot)) for slot, term in enumerate(left.split(","))]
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


def recurrence(op: MacOp) -> Dim:
    """Each step of each sample takes both weight matrices, in every direction."""
    x, w, r = (op.input(slot) for slot in range(3))
    return x[0] * x[1] * (w.elements() + r.elements())


def _keys(op: MacOp, past: int, own: Dim, axis: int = 2) -> Dim:
    """Return how many keys each query meets. A buffer that is shared counts in full."""
    if not op.has_input(past):
        return own
    present = op.output(1)
    return present[axis] if present.has_rank else op.input(past)[axis] + own


def attention(op: MacOp, past: int = 4) -> Dim:
    """Queries meet all keys, and then the scores meet the values, whatever is masked."""
    q, k = op.input(0), op.input(1)
    return (q.elements() + op.output().elements()) * _keys(op, past, k[-2])


def multi_head_attention(op: MacOp, past: int = 6) -> Dim:
    q, y = op.input(0), op.output()
    k = op.input(1) if op.has_input(1) else q
    queries = q.elements() if q.rank == 3 else y.elements()
    return (queries + y.elements()) * _keys(op, past, k[2 if k.rank == 4 else 1])


def group_query_attention(op: MacOp) -> Dim:
    own = op.input(1 if op.has_input(1) else 0)[1]
    return 2 * op.output().elements() * _keys(op, 3, own)


def projected_attention(op: MacOp, past: int = 4) -> Dim:
    """onnxruntime's Attention makes its own queries, keys and values first."""
    x, weights, y = op.input(0), op.input(1), op.output()
    width: Dim = op.attribute("qkv_hidden_sizes", (y[-1],))[0]
    keys = _keys(op, past, x[1], axis=3)
    return x[0] * x[1] * (weights.elements() + (width + y[-1]) * keys)


def linear_attention(op: MacOp) -> Dim:
    """Each token writes the state and reads it, and a delta rule reads it once more."""
    x, state = op.input(0), op.output(1)
    passes = 2 if "delta" in op.attribute("update_rule", "gated_delta") else 1
    return passes * x[1] * state.elements() + op.output().elements() * state[2]


def mixture_of_experts(op: MacOp) -> Dim:
    """Each token takes the matrices of the `k` experts that it is routed to."""
    matrices = (op.input(slot).elements(1) for slot in (2, 4, 6) if op.has_input(slot))
    routes: int = op.attribute("k", 1)
    return op.input(0).elements(0, -1) * routes * total(matrices)
