"""Autoware's TensorRT plugins, in which coordinates and rulebooks are tensors."""

from collections.abc import Sequence

from shapeir.plugin import Dim, DType, Op, TensorShape, rule
from shapeir_passes.sparse import spconv
from shapeir_passes.sparse.codes import SPARSE_COORDINATES, SPARSE_RULEBOOK
from shapeir_passes.sparse.coordinates import Coordinates, Rulebook, refuse, require_same
from shapeir_passes.sparse.keys import KernelMapKey, spelt

_DOMAIN = "autoware"
_MOST_ROWS = 256_000  # what the plugins allocate


def _int32(*dims: Dim) -> TensorShape:
    return TensorShape(dims, DType.INT32)


@rule("GetIndicePairsImplicitGemm", "GetIndicePairs", domain=_DOMAIN)
def indice_pairs(
    op: Op,
    indices: TensorShape,
    *,
    ksize: Sequence[int],
    batch_size: int = 0,
    subm: int = 0,
    transpose: int = 0,
) -> list[TensorShape]:
    book = _rulebook(op, indices, ksize, max(batch_size, 0), bool(subm), bool(transpose))
    rows, volume, count = book.target.rows, book.key.kernel.volume, _int32()
    coordinates = _int32(rows, 1 + len(ksize))
    if op.op_type == "GetIndicePairs":
        return [coordinates, _int32(2, volume, op.fresh()), _int32(volume), count]
    return [coordinates, _int32(volume, rows), _int32(rows, 1), _int32(rows), count]


def _rulebook(
    op: Op, indices: TensorShape, size: Sequence[int], batch: int, subm: bool, transposed: bool
) -> Rulebook:
    kernel = spconv.kernel_of(op, "ksize", size, subm)
    known, node, rank = op.notes(Coordinates), op.node, len(kernel.size)
    indices = op.ranked(indices, 2, "indices")
    op.require_dtype(indices, DType.INT32, name="indices")
    op.require_equal(indices[1], 1 + rank, "columns in its indices and axes with the batch")
    # Equal rows are not enough here: a model may compute other coordinates for the same rows.
    if node.inputs[0] not in known.by_tensor:
        known.by_tensor[node.inputs[0]] = known.given(indices[0], rank)
    source = known.by_tensor[node.inputs[0]]
    spconv.require_grid(op, source, "spatial_shape")
    if subm:
        target = source
    elif transposed:
        target = spconv.transposed(op, source, kernel, "out_padding", batch, _MOST_ROWS)
    else:
        target = spconv.regular(op, source, kernel, batch, _MOST_ROWS)
    key = KernelMapKey(source.key, target.key, kernel, transposed and not subm)
    recipe = (op.op_type, op.attribute("algo"), source.key, kernel, key.transposed, target.grid)
    book = Rulebook(key, source, target, node, recipe=recipe)
    known.by_tensor.update(dict.fromkeys(filter(None, node.outputs[:1]), target))
    known.rulebooks.update(dict.fromkeys(filter(None, node.outputs[1:]), book))
    return book


@rule("ImplicitGemm", domain=_DOMAIN)
def implicit_gemm(
    op: Op,
    features: TensorShape,
    filters: TensorShape,
    pair_fwd: TensorShape,
    pair_mask: TensorShape,
    mask_argsort: TensorShape,
    scale_or_bias: TensorShape | None = None,
    bias: TensorShape | None = None,
) -> TensorShape:
    """The rows are those of the pairs. The exporter wrongly declares the input's."""
    features, filters = op.ranked(features, 2, "features"), op.ranked(filters, 5, "filters")
    channels = spconv.output_channels(op, features, filters, bias or scale_or_bias)
    volume, rows = op.ranked(pair_fwd, 2, "pair_fwd")
    if not _use_pairs(op, features, filters):
        op.require_equal(volume, filters.elements(1, -1), "kernel volumes in its pairs and filters")
        op.require_shape(pair_mask, (rows, None), "pair_mask")
        op.require_shape(mask_argsort, (rows,), "mask_argsort")
    dtype = DType.FLOAT16 if features.dtype is DType.INT8 else features.dtype
    return TensorShape((rows, channels), dtype)


@rule("IndiceConv", domain=_DOMAIN)
def indice_conv(
    op: Op,
    features: TensorShape,
    filters: TensorShape,
    pairs: TensorShape,
    pair_counts: TensorShape,
    count: TensorShape,
    *,
    is_subm: int = 0,
) -> TensorShape:
    features, filters = op.ranked(features, 2, "features"), op.ranked(filters, 5, "filters")
    channels = spconv.output_channels(op, features, filters, None)
    if book := _use_pairs(op, features, filters):
        return features.with_dims(book.target.rows, channels)
    op.require_shape(pairs, (2, filters.elements(1, -1), None), "pairs")
    return features.with_dims(features[0] if is_subm else op.fresh(), channels)


def _use_pairs(op: Op, features: TensorShape, filters: TensorShape) -> Rulebook | None:
    """Check a layer against the node that makes its three pair inputs, if one node is seen to."""
    known = op.notes(Coordinates)
    book, *others = map(known.rulebooks.get, op.node.inputs[2:5])
    if book is None:
        return None
    known.layers[op.node] = book
    theirs = f"reads the pairs of {book.builder.key}"
    size = filters[1:-1]
    if other := next((found for found in others if found and found.key != book.key), None):
        refuse(op, SPARSE_RULEBOOK, f"{theirs} together with those of {other.builder.key}")
    elif filters.is_static and size != book.key.kernel.size:
        sizes = f"{spelt(book.key.kernel.size)}, but its filters are {filters}"
        refuse(op, SPARSE_RULEBOOK, f"{theirs}, which are for the kernel {sizes}")
    elif bool(op.attribute("is_subm", book.is_submanifold)) != book.is_submanifold:
        kind = "submanifold" if book.is_submanifold else "not submanifold"
        refuse(op, SPARSE_RULEBOOK, f"{theirs}, which is {kind}, but its is_subm says otherwise")
    else:
        given = known.of(op, features[0], len(book.key.kernel.size))
        source = known.by_rows.get(book.source.rows, book.source)
        require_same(op, given, source, "its features and its pairs", SPARSE_COORDINATES)
    return book


@rule("QuickCumsumCuda", domain=_DOMAIN)
def quick_cumsum(
    op: Op,
    x: TensorShape,
    *others: TensorShape,
    batch_size: int,
    dimension: int,
    height: int,
    width: int,
) -> TensorShape:
    sizes = (batch_size, dimension, height, width)
    return x.with_dims(*spconv.per_axis(op, "its sizes", sizes, 4, 1), op.ranked(x, 2)[1])
