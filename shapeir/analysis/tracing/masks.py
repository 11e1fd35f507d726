"""Finding a causal mask whose diagonal does not move with the cache."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.suspicion import Suspicion
from shapeir.dims import Dim, Symbol, evaluate, product, symbols_in, symbols_of
from shapeir.dims.printing import display_name
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.inference.axes import Trait, Use, Whole

_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_LARGEST_TABLE = 1 << 22


class _Mask(NamedTuple):
    """A triangle of queries by keys."""

    node: Node
    queries: Dim
    keys: Dim
    diagonal: Dim | None  # up to its sign and a constant; None if it is not known


def masks_without_cache(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield, for each cache, the first mask that lines query 0 up with the oldest key.

    Exporters often correct such a triangle with a second mask, so none may follow the cache.
    """
    found = [*_triangles(axes), *_comparisons(axes), *_tables(axes), *_flags(axes)]
    found = [mask for mask in found if mask.queries != mask.keys]
    moving = {mask.keys for mask in found if not isinstance(mask.diagonal, int)}
    if all(mask.keys in moving for mask in found):
        return
    by_cache: dict[Symbol, list[_Mask]] = {}
    for mask in found:
        if cache := _cache(axes, mask.queries, mask.keys) or _cache_behind(axes, mask):
            by_cache.setdefault(cache, []).append(mask)
    for cache, masks in by_cache.items():
        if not all(isinstance(mask.diagonal, int) for mask in masks):
            continue
        node, name = masks[0].node, display_name(cache.name)
        sizes = axes.analyses.contract.sizes_of(cache.name)
        if (wrong := next(sizes.ascending(1), None)) is None:
            continue
        holder = axes.inference.holder(cache.name).outputs[0]
        yield Suspicion(
            "mask",
            node,
            f"{node.op_type} makes a causal mask of {masks[0].queries} queries by {masks[0].keys} "
            f"keys, but its diagonal does not move with {name}. That is right at {name}=0, and "
            f"probably wrong at {name}={wrong}, where a new token cannot see itself",
            f"move the diagonal by {name}, or give the cache to the attention operator as its past",
            [*axes.sharing(holder, cache), *axes.sharing(node.outputs[0], cache)],
            culprits=axes.blame(node, 1)
            if node.op_type == "Trilu" and any(node.inputs[1:])
            else [Culprit(node.key)],
        )


def _cache(axes: DynamicAxes, queries: Dim, keys: Dim) -> Symbol | None:
    """Return the one dim by which there are more keys than queries."""
    extra = symbols_of(keys) - symbols_of(queries)
    if len(extra) != 1 or not extra <= axes.symbols:
        return None
    (cache,) = extra
    # Numbers decide it, as a slice of a table has a size like `min(past + seq, 1024)`.
    others = {unknown.name: 3 for unknown in symbols_of(queries)}
    gaps = [evaluate(keys - queries, {**others, cache.name: past}) for past in (0, 2)]
    return cache if gaps == [0, 2] else None


def _cache_behind(axes: DynamicAxes, mask: _Mask) -> Symbol | None:
    """Return the cache, if the keys are counted by an input of their own, such as a mask."""
    if not isinstance(mask.keys, Symbol):
        return None
    own = symbols_of(mask.queries, mask.keys)
    for requirement in axes.inference.requirements:
        used = symbols_in(requirement.condition)
        caches = [unknown for unknown in (used - own) & axes.symbols if unknown.bounds[0] == 0]
        if own <= used and len(caches) == 1:
            return caches[0]
    return None


def _mask(node: Node, dims: Sequence[Dim], diagonal: Dim | None) -> _Mask:
    """Return the mask on the last two axes, of which either may hold the keys."""
    queries, keys = sorted(dims[-2:], key=lambda dim: len(symbols_of(dim)))
    return _Mask(node, queries, keys, diagonal)


def _triangles(axes: DynamicAxes) -> Iterator[_Mask]:
    for node in axes.running("Trilu"):
        if len(dims := axes.dims(node.outputs[0])) > 1:
            yield _mask(node, dims, _diagonal(axes, node))


def _comparisons(axes: DynamicAxes) -> Iterator[_Mask]:
    for node in axes.running(*_COMPARISONS):
        if len(dims := axes.dims(node.outputs[0])) > 1 and _counts(axes, node):
            yield _mask(node, dims, _diagonal(axes, node))


def _counts(axes: DynamicAxes, node: Node) -> Sequence[str]:
    """Return the column and the row that a node compares, directly or through their difference."""
    operands = [name for name in node.inputs if product(axes.dims(name)) != 1]
    if len(operands) == 1 and (maker := axes.graph.producers.get(operands[0])):
        operands = maker.inputs if maker.op_type == "Sub" else []
    sizes = {(1, *axes.dims(name))[-1] for name in operands}
    return operands if len(operands) == len(sizes) == 2 and 1 in sizes else ()


def _diagonal(axes: DynamicAxes, node: Node) -> Dim | None:
    """Return where the triangle of a Trilu or of a comparison begins."""
    value = axes.inference.value
    if node.op_type == "Trilu":
        given = value(node.inputs[1]).integers if any(node.inputs[1:]) else (0,)
        return given[0] if given else None
    counts = _counts(axes, node)
    spans = [span for name in counts if (span := value(name).span) and span.step == 1]
    others = [value(name).integers for name in node.inputs if product(axes.dims(name)) == 1]
    if len(spans) != 2 or not all(found and isinstance(found[0], int) for found in others):
        return None
    return spans[0].low - spans[1].low


def _tables(axes: DynamicAxes) -> Iterator[_Mask]:
    """Yield the masks that are cut out of a larger triangle."""
    for node in axes.running("Slice", "Gather"):
        dims = axes.dims(node.outputs[0])
        if len(dims) < 2 or isinstance(dims[-1], int) or dims[-1] == dims[-2]:
            continue
        if not _cache(axes, dims[-2], dims[-1]):
            continue
        source, shift = node, 0 * dims[-1]
        while (step := _shift(axes, source)) is not None:
            source, shift = axes.maker(source.inputs[0]), shift + step
        if source.op_type == "Trilu" or source.op_type in _COMPARISONS:
            if (diagonal := _diagonal(axes, source)) is not None:
                yield _mask(node, dims, shift + diagonal)
        elif not isinstance(shift, int) or _is_triangular(axes, source.outputs[0]):
            yield _mask(node, dims, shift)


def _shift(axes: DynamicAxes, node: Node) -> Dim | None:
    """Return how far a node that copies or converts a matrix moves its diagonal."""
    is_copy = axes.inference.traits(node) & (Trait.COPIES | Trait.VIEW) or node.op_type == "Cast"
    found = axes.inference.axes(node) if is_copy else None
    if not found or isinstance(term := found.input(0), Whole) or len(term) < 2 or found.joined:
        return None
    starts: list[Dim] = []
    for axis in (len(term) - 2, len(term) - 1):
        links, by = found.targets(0, axis), term[axis].by
        span = axes.inference.value(node.inputs[by]).span if by else None
        if span and span.step == 1:
            starts.append(span.low)
        elif len(links) == 1 and links[0].use <= Use.SHIFTED and links[0].step == 1:
            starts.append(links[0].start)
        else:
            return None
    return axes.inference.facts.simplify(starts[0] - starts[1])


def _is_triangular(axes: DynamicAxes, tensor: str) -> bool:
    """Return whether a constant has one value above its diagonal, and another below it."""
    dims = axes.dims(tensor)
    count = product(dims)
    if len(dims) < 2 or not isinstance(count, int) or not 4 <= count <= _LARGEST_TABLE:
        return False
    if (table := axes.graph.constant(tensor)) is None:
        return False
    rows, columns = table.shape[-2:]
    below, above = np.tri(rows, columns, -1, dtype=bool), ~np.tri(rows, columns, dtype=bool)
    low, high = table[..., below].ravel(), table[..., above].ravel()
    if not low.size or not high.size:
        return False
    return bool(low[0] != high[0] and (low == low[0]).all() and (high == high[0]).all())


def _flags(axes: DynamicAxes) -> Iterator[_Mask]:
    """Yield the masks of `is_causal`, whose diagonal moves only with the operator's own cache."""
    for node in axes.running("Attention"):
        if node.attribute("is_causal") and len(node.inputs) > 1 and not any(node.inputs[4:]):
            queries, keys = map(axes.dims, node.inputs[:2])
            if len(queries) > 2 and len(keys) > 2:
                yield _Mask(node, queries[-2], keys[-2], 0)
