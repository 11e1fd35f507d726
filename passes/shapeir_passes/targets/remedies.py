"""What would keep a node on an accelerator. A change is tried on a copy before it is named."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from shlex import join

from shapeir.plugin import (
    DType,
    IntegerSet,
    Node,
    Sizes,
    TensorShape,
    Type,
    typical,
)
from shapeir_passes.targets.calls import Call, call_of, onnx_schema
from shapeir_passes.targets.catalogue import catalogue
from shapeir_passes.targets.narrowing import allows, formal_operands, narrowed_nodes
from shapeir_passes.targets.placement import Placement
from shapeir_passes.targets.survey import DYNAMIC, Objection

_OLDEST_OPSET = 7
_MOST_LEFT = 0.75  # the share of the fallbacks that may remain, for pinning to be the first advice
_MOVE = "move it to the start or the end of the model, where it adds no piece"
_SUFFIXES = {"--fold": "static", "--int32": "int32"}
_INTEGERS = map(
    DType.parse, ["bool", "int8", "int16", "int64", "uint8", "uint16", "uint32", "uint64"]
)
_SUBSTITUTES = {
    **dict.fromkeys(_INTEGERS, (DType.INT32, DType.FLOAT)),
    **dict.fromkeys((DType.DOUBLE, DType.FLOAT16, DType.BFLOAT16, DType.INT32), (DType.FLOAT,)),
}


@dataclass(frozen=True)
class Pinned:
    """The model with every input dim at a usual size that works."""

    command: str
    placement: Placement

    def reason(self, node: Node) -> Objection | None:
        """Return why a node of the original still falls back, if it does."""
        return self.placement.fallbacks.get(self.placement.graph.node(node.key))


class Remedies:
    def __init__(self, placement: Placement) -> None:
        self._placement, self._context = placement, placement.context
        self._graph, self._inference = placement.graph, placement.context.inference
        self._taken_with = cache(self._place_retyped)
        self._opsets_with_kernel = cache(self._search_opsets)

    def of(self, node: Node) -> str:
        """Return the remedy for a node that falls back."""
        reason = self._placement.fallbacks[node]
        if self.pinned and not self.pinned.reason(node):
            return f"pin the dims to your sizes, as in `{self.pinned.command}`"
        if reason.help:
            return reason.help
        call = call_of(self._graph, node)
        if any(build.lack(call) for build in self._placement.builds.values()):
            return self._other_opset(call) or _replacement(node)
        return self._other_type(node) or f"change the layer to keep to this limit, or {_MOVE}"

    def of_dynamic(self, nodes: Sequence[Node]) -> str:
        """Return the remedy for all the nodes that fall back for their dynamic shapes."""
        if self.pinned and any(self.pinned.reason(node) != DYNAMIC for node in nodes):
            return self._gain(self.pinned)
        inputs = (self._graph.shape(node.outputs[0]) for node in self._graph.inputs)
        if not self.pinned and not all(shape.is_static for shape in inputs):
            return "pin the inputs with `shapeir fix MODEL --fold --shape INPUT:SHAPE -o OUT`"
        return "their sizes depend on the data: give them fixed sizes, or do that step outside"

    def of_model(self) -> str | None:
        """Return the advice to pin the dims, if that helps and keeps most nodes on the device."""
        if not (self._placement.fallbacks and self.pinned):
            return None
        left, total = len(self.pinned.placement.fallbacks), len(self.pinned.placement.on_device)
        helps = left <= _MOST_LEFT * len(self._placement.fallbacks) and 2 * left <= total
        return self._gain(self.pinned) if helps else None

    def _gain(self, pinned: Pinned) -> str:
        before, after = len(self._placement.fallbacks), len(pinned.placement.fallbacks)
        change = f"cuts the fallbacks from {before:,} to {after:,}"
        graph = pinned.placement.graph
        if after and not all(
            graph.shape(name).is_static
            for node in graph.operators()
            for name in node.outputs
            if name
        ):
            change += " or fewer"  # `fix` also simplifies the sizes that depend on the data
        if after >= before:
            change = "makes them static, though the nodes then fall back for other reasons"
        return f"pinning the dims {change}: `{pinned.command}`"

    @cached_property
    def pinned(self) -> Pinned | None:
        """What `fix --fold` makes of the model, if it has dims to pin and works at some sizes."""
        inference, declared = self._inference, self._graph.declared.values()
        is_ranked = all(isinstance(kind, TensorShape) and kind.has_rank for kind in declared)
        given = inference.pinned
        if inference.fails or not is_ranked or given.keys() == inference.dims.keys():
            return None
        if (found := self._context.contract.example(near=typical(declared))) is None:
            return None
        sizes = {name: size for name, size in (found | given).items() if name in inference.dims}
        copy = self._context.at(Sizes(dims={name: IntegerSet(n, n) for name, n in sizes.items()}))
        if copy.inference.fails:
            return None
        command = self._fix("--fold", *_dim_flags(sizes))
        return Pinned(command, self._placement.again(copy))

    def _fix(self, flag: str, *more: str) -> str:
        path = self._graph.file.path or Path("model.onnx")
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
        output = path.with_name(f"{path.stem}_{_SUFFIXES[flag]}.onnx")
        return join(("shapeir", "fix", str(path), flag, *more, "-o", str(output)))

    def _other_opset(self, call: Call) -> str | None:
        """Name the nearest opset that has a kernel, if possible one at which no node loses its."""
        if call.domain or not (opsets := self._opsets_with_kernel(call)):
            return None
        safe = [opset for opset in opsets if opset in self._safe_opsets]
        nearest = min(safe or opsets, key=lambda opset: abs(opset - (call.opset or 0)))
        advice = f"export at opset {nearest}, where it has a kernel"
        return advice if safe else f"{advice}, though another operator of the model has none there"

    def _search_opsets(self, call: Call) -> list[int]:
        builds, newest = self._placement.builds.values(), catalogue().releases[-1].opsets[""]
        return [
            opset
            for opset in range(_OLDEST_OPSET, newest + 1)
            if (schema := onnx_schema("", call.op_type, opset)) and not schema.deprecated
            if all(build.has(replace(call, opset=opset)) for build in builds)
        ]

    @cached_property
    def _safe_opsets(self) -> set[int]:
        """The opsets at which each operator that has a kernel now still has one."""
        examples = {node.op_type: node for node in self._placement.on_device if not node.domain}
        opsets = {*range(catalogue().releases[-1].opsets[""] + 1)}
        for node in examples.values():
            if node.opset in (own := self._opsets_with_kernel(call_of(self._graph, node))):
                opsets.intersection_update(own)
        return opsets

    def _other_type(self, node: Node) -> str | None:
        for old, new in dict.fromkeys(self._substitutions(node)):
            if node.key not in self._taken_with(old, new):
                continue
            is_narrowing = (old, new) == (DType.INT64, DType.INT32)
            if is_narrowing and node in self._context.analyses.get(narrowed_nodes):
                return f"it is taken as int32, and its numbers fit: `{self._fix('--int32')}`"
            return f"export this part with {new} in place of {old}, if its numbers allow that"
        return None

    def _substitutions(self, node: Node) -> Iterator[tuple[DType, DType]]:
        """Yield each type of a node with another that the spec allows in its place."""
        for formal, name in formal_operands(node):
            old = self._graph.shape(name).dtype
            yield from ((old, new) for new in _SUBSTITUTES.get(old, ()) if allows(formal, new))

    def _place_retyped(self, old: DType, new: DType) -> set[str]:
        """Return the keys of the nodes that the accelerator runs if one type replaces another."""
        copy = self._context.at(self._inference.sizes)
        shapes = {
            node: tuple(_retyped(kind, old, new) for kind in node.shapes)
            for node in copy.graph.by_key.values()
        }
        copy.graph.publish_shapes(shapes)
        placed = self._placement.again(copy).on_device
        return {node.key for node in placed if placed[node]}


def _replacement(node: Node) -> str:
    if any(formal.name.endswith("zero_point") for formal, _ in formal_operands(node)):
        return "use the model from before quantisation, or quantise it in another format"
    return f"write it with other operators, or {_MOVE}"


def _retyped(kind: Type | None, old: DType, new: DType) -> Type | None:
    return kind.with_dtype(new) if isinstance(kind, TensorShape) and kind.dtype is old else kind


def _dim_flags(sizes: Mapping[str, int]) -> Iterator[str]:
    for name, size in sizes.items():
        is_bare = name == name.strip() and not name.startswith("-")
        spelt = (name if is_bare else f'"{name}"').replace(",", "\\,")
        yield from ("--dim", f"{spelt}={size}")
