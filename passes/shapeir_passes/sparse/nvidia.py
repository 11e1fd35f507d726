"""The operators of NVIDIA's Lidar_AI_Solution, which libspconv runs."""

from collections.abc import Sequence

from shapeir.plugin import (
    INVALID_PERMUTATION,
    Dim,
    Node,
    Op,
    Permutation,
    TensorShape,
    Trait,
    divisible,
    eq,
    product,
    rule,
)
from shapeir_passes.sparse import spconv
from shapeir_passes.sparse.codes import SPARSE_GRID, SPARSE_INVERSE, SPARSE_RULEBOOK
from shapeir_passes.sparse.coordinates import Coordinates, CoordinateSet, Rulebook, refuse
from shapeir_passes.sparse.keys import CoordinateKey, Kernel, KernelMapKey, spelt

_DEFAULT_BOUND = 150_000  # the parser's; the exporter writes 200,000
_ACTIVATIONS = ("None", "ReLU", "Sigmoid", "LeakyReLU")


class _Model:
    """What layers must know of the model around them."""

    def __init__(self) -> None:
        self.conflicts: dict[str, Node] = {}  # the first layer to misuse each rulebook
        self._batches: dict[object, int | None] = {}

    def batch(self, node: Node) -> int | None:
        """Return the batch size, which only the dense output states."""
        if node.body not in self._batches:
            ends = (layer for layer in node.body.nodes if layer.op_type == "ScatterDense")
            shapes = (end.attribute("output_shape") for end in ends)
            sizes = [shape[0] for shape in shapes if shape and isinstance(shape, tuple)]
            is_stated = sizes and all(isinstance(size, int) and size > 0 for size in sizes)
            self._batches[node.body] = max(sizes) if is_stated else None
        return self._batches[node.body]


@rule("SparseConvolution")
def convolution(
    op: Op,
    x: TensorShape,
    weight: TensorShape,
    bias: TensorShape | None = None,
    *,
    kernel_size: Sequence[int],
    subm: int = 0,
    inverse: int = 0,
    transposed: int = 0,
    rulebook: str = "",
    activation: str = "None",
    output_bound: int = _DEFAULT_BOUND,
    in_channels: int | None = None,
    out_channels: int | None = None,
) -> TensorShape:
    kernel = spconv.kernel_of(op, "kernel_size", kernel_size, bool(subm and not inverse))
    op.require_choice("activation", activation, _ACTIVATIONS)
    x, weight = op.ranked(x, 2), op.ranked(weight, len(kernel.size) + 2, "weight")
    op.require_shape(weight, (out_channels, *kernel.size, in_channels), "weight")
    channels = spconv.output_channels(op, x, weight, bias)
    source = op.notes(Coordinates).of(op, x[0], len(kernel.size))
    spconv.per_axis(op, "kernel_size", kernel.size, len(source.key.stride), 1)
    spconv.require_grid(op, source, "input_spatial_shape")
    if inverse:
        target = _inverse(op, source, kernel, rulebook)
    else:
        target = source if subm else _new_coordinates(op, source, kernel, transposed, output_bound)
        key = KernelMapKey(source.key, target.key, kernel, bool(transposed and not subm))
        _use(op, Rulebook(key, source, target, op.node, rulebook, key if subm else None))
    spconv.require_grid(op, target, "output_spatial_shape")
    return x.with_dims(target.rows, channels)


def _new_coordinates(
    op: Op, source: CoordinateSet, kernel: Kernel, transposed: int, cap: int
) -> CoordinateSet:
    if cap < 1:
        op.fail(f"an 'output_bound' of 1 or more, but it is {cap}", blame="output_bound")
    batch = op.notes(_Model).batch(op.node)
    if not transposed:
        return spconv.regular(op, source, kernel, batch, cap)
    return spconv.transposed(op, source, kernel, "output_padding", batch, cap)


def _use(op: Op, wanted: Rulebook) -> None:
    """Build a layer's rulebook, or share the one of that name."""
    known = op.notes(Coordinates)
    first = known.rulebooks.get(wanted.name) if wanted.name else None
    if first is None or first.builder is op.node:
        first = known.rulebooks[wanted.name or op.node] = wanted
    elif difference := _difference(first, wanted):
        _conflict(op, first, difference)
    known.layers[op.node] = first


def _difference(first: Rulebook, wanted: Rulebook) -> str | None:
    if not wanted.is_submanifold:
        return "is not a submanifold layer, so it needs one of its own"
    if not first.is_submanifold:
        return "is submanifold, and that layer is not"
    if first.source.differs_from(wanted.source):
        return f"its coordinates are {wanted.source}, and that layer's are {first.source}"
    if first.key.kernel != wanted.key.kernel:
        return f"has {wanted.key.kernel}, and that layer has {first.key.kernel}"
    return None


def _conflict(op: Op, first: Rulebook, difference: str) -> None:
    if op.notes(_Model).conflicts.setdefault(first.name, op.node) is op.node:
        phrase = f"shares the rulebook '{first.name}' with {first.builder.key}, but {difference}"
        refuse(op, SPARSE_RULEBOOK, phrase)


def _inverse(op: Op, source: CoordinateSet, kernel: Kernel, name: str) -> CoordinateSet:
    """Return the coordinates that the layer with the same rulebook started from."""
    known = op.notes(Coordinates)
    partner = known.rulebooks.get(name)
    if partner is None or partner.is_submanifold:
        lack = "only submanifold layers have" if partner else "no earlier layer has"
        reason = f"{lack} its rulebook '{name}'" if name else "it names no rulebook"
        refuse(
            op,
            SPARSE_INVERSE,
            f"is an inverse layer, but {reason}",
            help=_partner_for(known, source),
        )
        key = CoordinateKey(source.key.stride, op.node.key)
        return known.add(CoordinateSet(key, op.fresh(), op.node, is_certain=False))
    if partner.key.kernel.size != kernel.size:
        theirs = spelt(partner.key.kernel.size)
        _conflict(op, partner, f"has kernel {spelt(kernel.size)}, and that layer has {theirs}")
    elif partner.target.differs_from(source):
        _conflict(op, partner, f"its coordinates are {source}, and not those of that layer")
        key = CoordinateKey(partner.source.key.stride, op.node.key)
        return known.add(CoordinateSet(key, op.fresh(), op.node, is_certain=False))
    known.layers[op.node] = partner
    return partner.source


def _partner_for(known: Coordinates, source: CoordinateSet) -> str | None:
    if not source.maker or source.maker not in known.layers:
        return None
    name = known.layers[source.maker].name
    has = f"the rulebook '{name}'" if name else "no rulebook name"
    return f"its coordinates come from {source.maker.key}, which has {has}"


@rule("Add", "QuantAdd", traits=Trait.ELEMENTWISE, macs=lambda op: 0)
def add(op: Op, a: TensorShape, b: TensorShape) -> TensorShape:
    """The pass compares the coordinates, as it does for ONNX's own Add."""
    if a.rank != 2 or b.rank != 2:
        return a.with_dims(*op.broadcast(a, b))
    return a.with_dim(1, op.require_equal(a[1], b[1], "channels"))


@rule("ScatterDense", macs=lambda op: 0)
def scatter_dense(
    op: Op,
    x: TensorShape,
    *,
    input_spatial_shape: Sequence[int],
    output_shape: Sequence[int],
    format: str = "zyx",
    output_layout: str = "NCHW",
) -> TensorShape:
    op.require_choice("format", format, ("xyz", "zyx"))
    op.require_choice("output_layout", output_layout, ("NCHW", "NCHW32", "NHWzC"))
    x, rank = op.ranked(x, 2), len(input_spatial_shape)
    source = op.notes(Coordinates).of(op, x[0], rank)
    spconv.require_grid(op, source, "input_spatial_shape")
    batch, channels, *grid = spconv.per_axis(op, "output_shape", output_shape, rank + 2, 1)
    need = f"an output_shape that ends in its grid {spelt((*input_spatial_shape,))}"
    fits = grid == [*input_spatial_shape]
    op.require(fits, f"{need}, but it is {spelt((*output_shape,))}", code=SPARSE_GRID)
    channels_of_both = op.require_equal(x[1], channels, "channels in its input and output_shape")
    return x.with_dims(batch, channels_of_both, *grid)


@rule("Reshape", traits=Trait.VIEW)
def reshape(op: Op, x: TensorShape, *, dims: Sequence[int]) -> TensorShape:
    sizes = [size for size in dims if size != -1]
    if len(sizes) < len(dims) - 1 or min(sizes, default=1) < 1:
        op.fail(f"'dims' to be sizes with at most one -1, but it is {list(dims)}", blame="dims")
    if not x.has_rank:
        return x.with_dims(*(op.unknown() if size == -1 else size for size in dims))
    count, stated = x.elements(), product(sizes)
    fits = eq(count, stated) if len(sizes) == len(dims) else divisible(count, stated)
    need = f"'dims' that hold the elements of {x}, but they are {spelt((*dims,))}"
    op.require(fits, need, code=SPARSE_GRID)
    rest: Dim = count // stated
    return x.with_dims(*(rest if size == -1 else size for size in dims))


def _permuted(op: Op, *, dims: Sequence[int]) -> str:
    return " -> ".join(" ".join(f"a{axis}" for axis in order) for order in (sorted(dims), dims))


@rule("Transpose", traits=Trait.COPIES, axes=_permuted)
def transpose(op: Op, x: TensorShape, *, dims: Sequence[int]) -> TensorShape:
    if fault := Permutation.fault(dims, x.rank if x.has_rank else None):
        op.fail(f"a permutation, but its dims {list(dims)} {fault}", code=INVALID_PERMUTATION)
    return op.ranked(x, len(dims)).permuted(dims)
