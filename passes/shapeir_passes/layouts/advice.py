"""Finding the sizes that fit badly, and the nearest that would fit."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from shapeir.plugin import (
    Context,
    Dim,
    DType,
    Engine,
    Finding,
    Node,
    Plan,
    Step,
    TensorShape,
    counted,
    listed,
)
from shapeir_passes.layout_padding import LayoutPadding
from shapeir_passes.layouts.codes import (
    BLOCK_WASTE,
    LAYOUT_DTYPE,
    TENSOR_CORE_ALIGNMENT,
    UNBLOCKED_CONV,
)
from shapeir_passes.layouts.filters import Filter, filter_of

_CONVS = ("Conv", "ConvInteger", "ConvTranspose", "FusedConv", "QLinearConv")
_PRODUCTS = (
    "FusedGemm",
    "FusedMatMul",
    "Gemm",
    "MatMul",
    "MatMulInteger",
    "QGemm",
    "QLinearMatMul",
)
_ALIGNED_BITS = 128
_ON_TENSOR_CORES = frozenset(
    (DType.INT8, DType.UINT8, DType.FLOAT16, DType.BFLOAT16, DType.FLOAT, DType.DOUBLE)
)


def advise(context: Context) -> None:
    plan, graph = context.result(LayoutPadding), context.graph
    found = [*_unheld(plan)] if plan.layout.dtypes else []
    for step in plan.steps:
        if plan.engine and step.node.op_type in _CONVS and not step.outputs[0].is_blocked:
            found += _unblocked(plan.engine, step)
    for node in graph.operators(*_CONVS):
        if node.outputs:
            found += _wasteful(node, graph.shape(node.outputs[0]))
    for node in graph.operators(*_PRODUCTS):
        if node.inputs and node.outputs:
            found += _misaligned(node, graph.shape(node.inputs[0]), graph.shape(node.outputs[0]))
    for finding in found:
        context.add(finding)


def _unheld(plan: Plan) -> Iterator[Finding]:
    layout, shapes = plan.layout, plan.activations.values()
    dtypes = (shape.dtype for shape in shapes if shape.rank >= layout.min_rank and shape.dtype)
    others = Counter(dtype for dtype in dtypes if not layout.holds(dtype))
    if others:
        tensors = f"{counted(others.total(), 'tensor')} of {listed(sorted(others))}"
        message = (
            f"{layout} holds only {listed(sorted(layout.dtypes))}, so it leaves {tensors} plain"
        )
        facts = {"layout": layout, "tensors": others.total(), "types": listed(sorted(others))}
        yield LAYOUT_DTYPE.at(None, message, facts=facts)


def _unblocked(engine: Engine, step: Step) -> Iterator[Finding]:
    """Ask the engine's own rule about nearby counts, so that a plugin's engine gets advice too."""
    counts = filter_of(step) if step.operator else None
    if not counts or not step.inputs[0].shape.has_rank:
        return

    def works(other: Filter) -> bool:
        return engine.choose(_resized(step, other)) is not None

    has, remedy = _remedy(counts, step.block, works)
    if remedy:
        message = f"{has}, so {engine.name} runs it in the plain layout"
        yield UNBLOCKED_CONV.at(
            step.node.key, message, help=f"with {remedy} it would run in the blocked layout"
        )


def _remedy(counts: Filter, block: int, works: Callable[[Filter], bool]) -> tuple[str, str | None]:
    """Return what a Conv has, and what would work if anything does."""
    groups, inputs, outputs = counts
    if groups == 1:
        near = _nearest(inputs, block, lambda n: works(Filter(1, n, outputs)))
        return f"Conv has {inputs} input channels", f"{near} input channels" if near else None
    if counts.is_depthwise:
        near = _nearest(groups, block, lambda n: n > 1 and works(Filter(n, 1, 1)))
        return f"depthwise Conv has {groups} channels", f"{near} channels" if near else None
    whole = Filter(groups, inputs + -inputs % block, outputs + -outputs % block)
    has = f"Conv has {groups} groups of {inputs} input and {outputs} output channels"
    remedy = f"{groups * whole.inputs} input and {groups * whole.outputs} output channels in all"
    return has, remedy if works(whole) else None


def _nearest(count: int, block: int, works: Callable[[int], bool]) -> str:
    runs = (range(count - 1, max(count - block, 1) - 1, -1), range(count + 1, count + block + 1))
    return listed((found for run in runs if (found := next(filter(works, run), None))), "or")


def _resized(step: Step, counts: Filter) -> Step:
    x, w, *others = step.inputs
    x = replace(x, shape=x.shape.with_dim(1, counts.groups * counts.inputs))
    w = replace(
        w, shape=w.shape.with_dims(counts.groups * counts.outputs, counts.inputs, *w.shape[2:])
    )
    return replace(step, inputs=[x, w, *others])


def _wasteful(node: Node, y: TensorShape) -> Iterator[Finding]:
    axis = y.layout.channel_axis(y.rank) if y.has_rank else None
    if axis is None or (axis != 1 and not node.attribute("channels_last")):
        return
    real, stored = y[axis], y.padded_dims[axis]
    if isinstance(real, int) and isinstance(stored, int) and 0 < 4 * real <= 3 * stored:
        block = y.layout.multiples(y.rank, y.dtype)[axis]
        fewer = f", and {stored - block} would need one block fewer" if stored > block else ""
        yield BLOCK_WASTE.at(
            node.key,
            f"{node.op_type} gives {counted(real, 'channel')}, which {y.layout} stores as "
            f"{stored}, so {1 - real / stored:.0%} of its output is padding",
            help=f"{stored} channels would take the same room{fewer}",
        )


def _misaligned(node: Node, a: TensorShape, y: TensorShape) -> Iterator[Finding]:
    if not (a.has_rank and y.has_rank and min(a.rank, y.rank) > 1 and a.dtype in _ON_TENSOR_CORES):
        return
    multiple = _ALIGNED_BITS // a.dtype.bits
    sizes: dict[str, Dim] = {"M": y[-2], "N": y[-1], "K": a[-2 if node.attribute("transA") else -1]}
    least = {"M": multiple, "N": 1, "K": 1}  # a few rows are a batch, which the caller picks
    odd = {k: n for k, n in sizes.items() if isinstance(n, int) and n % multiple and n > least[k]}
    if odd:
        yield TENSOR_CORE_ALIGNMENT.at(
            node.key,
            f"{node.op_type} has {listed(f'{k}={n}' for k, n in odd.items())}, but Tensor Cores "
            f"are fastest with multiples of {multiple} for {a.dtype}",
            help=f"pad to {listed(f'{k}={n + -n % multiple}' for k, n in odd.items())}",
        )
