"""Says which layers share a kernel map or could, and what the maps cost."""

from functools import reduce

from shapeir.plugin import Context, Dim, byte_size, counted, listed, maximum, total
from shapeir_passes.sparse.codes import KERNEL_MAPS, REPEATED_KERNEL_MAP
from shapeir_passes.sparse.network import KernelMap, Network


def report(context: Context, network: Network) -> None:
    maps = network.kernel_maps
    if not maps:
        return
    layers = counted(sum(len(each.layers) for each in maps), "sparse layer")
    rows = reduce(maximum, dict.fromkeys(each.rows for each in maps))
    message = (
        f"{counted(len(maps), 'kernel map')} for {layers}: {_bounds(rows, network.bytes)} in all"
    )
    context.report(KERNEL_MAPS, None, message)
    for each in (each for each in maps if len(each.layers) > 1):
        name = f"the rulebook '{each.name}'" if each.name else "a kernel map"
        sharing = f"{len(each.layers)} layers share {name} ({each.key.kernel})"
        message = f"{sharing}: {_bounds(each.rows, each.bytes)}"
        context.report(KERNEL_MAPS, each.layers[0], message, related=each.layers)
    for group in network.repeated:
        _report_repeated(context, group)


def _report_repeated(context: Context, group: list[KernelMap]) -> None:
    first, *others = (each.layers[0] for each in group)
    wasted = _bytes(total(each.bytes for each in group[1:]))
    names = listed(node.key for node in others)
    message = f"{names} could share the kernel map of {first.key}, and save up to {wasted}"
    context.report(REPEATED_KERNEL_MAP, others[0], message, related=[first, *others])


def _bounds(rows: Dim, size: Dim) -> str:
    count = counted(rows, "row") if isinstance(rows, int) else f"{rows} rows"
    return f"at most {count} and {_bytes(size)}"


def _bytes(size: Dim) -> str:
    return byte_size(size) if isinstance(size, int) else f"{size} bytes"
