"""Finding a pool whose kernel was the whole map of the example."""

from collections.abc import Iterator, Sequence

from shapeir.analysis.tracing.cuts import cuts_of
from shapeir.analysis.tracing.dynamic_axes import DynamicAxes
from shapeir.analysis.tracing.suspicion import Suspicion
from shapeir.dims import Dim, eq, product
from shapeir.findings import Culprit
from shapeir.graph import Node
from shapeir.graph.nodes import OUTPUT
from shapeir.inference.axes import Trait


def whole_map_pools(axes: DynamicAxes) -> Iterator[Suspicion]:
    """Yield the pools that give one value at some size, and whose result is used as one value."""
    for group in axes.candidates(axes.running("AveragePool", "MaxPool", "LpPool")):
        first = group[0]
        kernel, dims = first.attribute("kernel_shape", ()), axes.dims(first.inputs[0])
        strides = first.attribute("strides", (1,) * len(kernel))
        is_padded = any(first.attribute("pads", ())) or "SAME" in first.attribute("auto_pad", "")
        if is_padded or len(dims) != len(kernel) + 2:
            continue
        pooled = [i for i, size in enumerate(kernel, 2) if size > 1 and axes.grows(dims[i])]
        if not pooled or any(strides[i - 2] not in (1, kernel[i - 2]) for i in pooled):
            continue
        for node in group:
            if not (use := _use_as_one_value(axes, node, pooled)):
                continue
            examples = [axes.examples(dims[i], kernel[i - 2]) for i in pooled]
            if None in examples:
                continue
            right, wrong = (", ".join(dict.fromkeys(side)) for side in zip(*filter(None, examples)))
            yield Suspicion(
                "size",
                node,
                f"{node.op_type} has a fixed kernel of {'x'.join(map(str, kernel))} on a feature "
                f"map of dynamic size, and {use}. If the kernel was the example's whole feature "
                f"map, the model is right at {right} and wrong at {wrong}",
                "use a global pool or a reduction over the axes when exporting",
                axes.path((node.inputs[0], pooled[0])),
                culprits=[Culprit(node.key, "kernel_shape")],
            )


def _use_as_one_value(axes: DynamicAxes, pool: Node, pooled: Sequence[int]) -> str | None:
    """Say what shows that one value for each channel is expected, if anything does."""
    source, result = axes.dims(pool.inputs[0]), axes.dims(pool.outputs[0])
    if len(source) != len(result):
        return None
    if all(axes.inference.facts.proves(eq(result[i], 1)) for i in pooled):
        return "later nodes need a single window"
    halves = max(pool.attribute("kernel_shape")) == 2  # to halve a map and enlarge it is common
    seen, pending = {pool.outputs[0]}, [pool.outputs[0]]
    while pending:
        tensor = pending.pop()
        for node in axes.readers(tensor):
            if node.op_type == OUTPUT:
                if _is_declared_single(node, pooled):
                    return "the output is declared to have a single window"
                continue
            dims = axes.dims(node.outputs[0]) if node.outputs else ()
            traits = axes.inference.traits(node)
            if _same_map(dims, result):
                if node.outputs[0] not in seen and _is_pointwise(axes, node):
                    seen.add(node.outputs[0])
                    pending.append(node.outputs[0])
            elif Trait.VIEW in traits:
                if dims and _merges_channels(axes.dims(tensor), dims):
                    return f"{node.op_type} then mixes its windows with the channels"
            elif Trait.COPIES in traits and _reads_first_window(axes, node, tensor, pooled):
                return f"{node.op_type} then reads only its first window"
            elif _same_map(dims, source) and not halves and _is_spread(node, traits):
                return f"{node.op_type} then spreads its result over that map"
    return None


def _reads_first_window(axes: DynamicAxes, node: Node, tensor: str, pooled: Sequence[int]) -> bool:
    cuts = cuts_of(axes, node) if axes.readers(tensor) == [node] else ()
    is_data = axes.dims(node.inputs[0]) == axes.dims(tensor)
    return is_data and any(cut.end == 1 and cut.axis in pooled for cut in cuts)


def _same_map(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) == len(b) and a[2:] == b[2:]


def _is_pointwise(axes: DynamicAxes, node: Node) -> bool:
    if node.op_type == "Conv" and len(node.inputs) > 1:
        return product(axes.dims(node.inputs[1])[2:]) == 1
    return Trait.ELEMENTWISE in axes.inference.traits(node) or node.op_type == "BatchNormalization"


def _is_spread(node: Node, traits: Trait) -> bool:
    """Return whether a node enlarges to a given size. A scale would undo an ordinary pool."""
    if node.op_type == "Resize":
        return any(node.inputs[3:])
    return Trait.ELEMENTWISE in traits or node.op_type == "Expand"


def _merges_channels(old: Sequence[Dim], new: Sequence[Dim]) -> bool:
    """Return whether a view leaves no boundary between the channels and the map."""
    return all(product(new[:count]) != product(old[:2]) for count in range(len(new) + 1))


def _is_declared_single(output: Node, pooled: Sequence[int]) -> bool:
    dims = output.declared.type.tensor_type.shape.dim if output.declared else ()
    return all(axis < len(dims) and dims[axis].dim_value == 1 for axis in pooled)
