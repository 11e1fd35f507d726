"""Says which layers share a kernel map or could, and what the maps cost."""

from functools import reduce

from shapeir.plugin import Context, Dim, byte_size, counted, listed, maximum, total
from shapeir_passes.sparse.codes import KERNEL_MAPS, REPEATED_KERNEL_MAP
from shapeir_passes.sparse.network import KernelMap, Network


def report(context: Context, network: Network) -> None:
    maps = network.kernel_maps
    if not maps:
        return
    count = sum(len(kernel_map.layers) for kernel_map in maps)
    layers = counted(count, "sparse layer")
    rows = reduce(maximum, dict.fromkeys(kernel_map.rows for kernel_map in maps))
    message = (
        f"{counted(len(maps), 'kernel map')} for {layers}: {_bounds(rows, network.bytes)} in all"
    )
    context.report(KERNEL_MAPS, None, message, facts={"maps": len(maps), "layers": count})
    for kernel_map in maps:
        if len(kernel_map.layers) < 2:
            continue
        name = f"the rulebook '{kernel_map.name}'" if kernel_map.name else "a kernel map"
        sharing = f"{len(kernel_map.layers)} layers share {name} ({kernel_map.key.kernel})"
        message = f"{sharing}: {_bounds(kernel_map.rows, kernel_map.bytes)}"
        context.report(KERNEL_MAPS, kernel_map.layers[0], message, related=kernel_map.layers)
    for group in network.repeated:
        _report_repeated(context, group)


def _report_repeated(context: Context, group: list[KernelMap]) -> None:
    first, *others = (kernel_map.layers[0] for kernel_map in group)
    wasted = _bytes(total(kernel_map.bytes for kernel_map in group[1:]))
    names = listed(node.key for node in others)
    message = f"{names} could share the kernel map of {first.key}, and save up to {wasted}"
    context.report(REPEATED_KERNEL_MAP, others[0], message, related=[first, *others])


def _bounds(rows: Dim, size: Dim) -> str:
    count = counted(rows, "row") if isinstance(rows, int) else f"{rows} rows"
    return f"at most {count} and {_bytes(size)}"


def _bytes(size: Dim) -> str:
    return byte_size(size) if isinstance(size, int) else f"{size} bytes"
