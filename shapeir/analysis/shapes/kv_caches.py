"""Finding the input dims that may be 0: a KV cache is empty in the first step."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from shapeir.analysis.shapes.batch import named_like_a_batch
from shapeir.dims import Dim, Symbol, symbols_of
from shapeir.dims.facts import Facts
from shapeir.dims.substitution import Substitution
from shapeir.graph import Body, Graph, Node
from shapeir.graph.declarations import Names
from shapeir.inference.axes import Trait, Use
from shapeir.inference.control import ControlFlow
from shapeir.inference.definitions import Definitions
from shapeir.inference.records import Scope
from shapeir.inference.rules import RuleBook
from shapeir.inference.sweep import Sweep
from shapeir.inference.values import Value
from shapeir.tensor.containers import innermost

_CACHE_NAME = re.compile(r"(?i)past|cache|(?<![a-z])kv(?![a-z])")
_MOVES = Trait.COPIES | Trait.VIEW


def named_like_a_cache(name: str) -> bool:
    """Return whether the name of an input or a dim says that it is a cache, as `past_key` does."""
    return _CACHE_NAME.search(name) is not None


def kv_cache_dims(graph: Graph, rules: RuleBook) -> set[Symbol]:
    """Return the dims along which an input is concatenated, or is an attention operator's past.

    In a merged decoder, these include the dims that only the branch for later steps reads.
    """
    shapes = [*map(innermost, graph.declared.values())]
    dims = {dim for shape in shapes if shape.has_rank for dim in shape if isinstance(dim, Symbol)}
    firsts = {shape[0] if shape.has_rank and shape.rank > 1 else None for shape in shapes}
    batch = firsts if len(shapes) > 1 and len(firsts) == 1 else set()
    dims = {dim for dim in dims - batch if not named_like_a_batch(dim.name)}
    if not dims:
        return dims
    copies = _InputCopies(graph, rules, dims)
    flags = {name for name, copy in copies.tensors.items() if not copy.is_computed}
    return dims & {*copies.growing_dims(), *_dims_of_one_branch(graph, copies.control, flags)}


@dataclass(frozen=True)
class _Copy:
    """A tensor whose elements stand for those of inputs."""

    dims: frozenset[Symbol]  # those of the inputs that could be the length of a cache
    is_named: bool  # whether the name of an input or of a dim says that it is a cache
    is_computed: bool = False  # whether there was arithmetic on the way, such as scaling
    is_carried: bool = False  # whether a loop hands it from trip to trip


class _InputCopies:
    """The inputs, and what is made of them by moving elements, or by working on each alone."""

    def __init__(self, graph: Graph, rules: RuleBook, dims: Set[Symbol]) -> None:
        self._graph, self._scope = graph, Scope(Facts(()))
        self._sweep = Sweep(graph, rules, Names(()))
        self._definitions = Definitions(self._sweep, self._scope.facts)
        self.control = self._definitions.control
        self._operators = [*_in_order(graph.main)] if graph.bodies[1:] else graph.main.nodes
        self._readers: list[Node] = []
        self.tensors: dict[str, _Copy] = {}
        for node, kind in graph.declared.items():
            self._sweep.assign(node, Value(kind))
            shape, name = innermost(kind), node.outputs[0]
            own = frozenset(symbols_of(*shape.dims) & dims if shape.has_rank else ())
            names = (name, *(dim.name for dim in own))
            self.tensors[name] = _Copy(own, any(map(named_like_a_cache, names)))
        misses_copies = self.tensors.keys().isdisjoint
        for node in self._operators:
            if node.bodies or not node.operation or not misses_copies(node.inputs):
                self._visit(node)

    def growing_dims(self) -> Iterator[Dim]:
        """Yield the input dims that a node extends."""
        extending = [node for node in self._readers if self._past(node) or self._may_append(node)]
        pasts = (name for node in extending for name, _ in self._past(node) if name in self.tensors)
        self._infer([*pasts, *(name for node in extending for name in self._parts(node))])
        for node in extending:
            for tensor, axis in self._past(node):
                yield from self._size(tensor, axis)
        for node in filter(self._may_append, extending):
            yield from self._joined_dims(node)

    def _visit(self, node: Node) -> None:
        if any(self.tensors[name].dims for name in node.inputs if name in self.tensors):
            self._readers.append(node)
        traits = self._definitions.traits(node)
        for slot, output in enumerate(node.outputs):
            sources = self._sources(node, slot)
            copies = [self.tensors[name] for name in sources if name in self.tensors]
            # What has been appended to is no longer the input.
            if not copies or not output or (self._joins(node) and len(copies) < len(sources)):
                continue
            computes = not _is_border(node) and not traits & _MOVES and node.op_type != "Cast"
            is_argument = node.owner is not None and not node.is_operator
            self.tensors[output] = _Copy(
                frozenset().union(*(copy.dims for copy in copies)),
                any(copy.is_named for copy in copies),
                computes or all(copy.is_computed for copy in copies),
                is_argument or (not node.bodies and any(copy.is_carried for copy in copies)),
            )

    def _sources(self, node: Node, slot: int) -> Sequence[str]:
        """Return the tensors whose elements the elements of an output stand for."""
        if _is_border(node):
            transfers = self.control.into(node.outputs[slot])
            return [t.source for t in transfers if t.body and t.scanned is t.stacked is None]
        traits = self._definitions.traits(node)
        if Trait.ELEMENTWISE in traits or self._joins(node):
            return node.inputs
        return node.inputs[:1] if traits & _MOVES or self._transforms_a_cache(node) else ()

    def _transforms_a_cache(self, node: Node) -> bool:
        """Return whether a node applies only weights to a named cache, as a projection does."""
        copy = self.tensors.get(node.inputs[0]) if node.inputs else None
        if not copy or not copy.is_named or 0 in self._definitions.measured_slots(node):
            return False
        others = (self._graph.producers.get(name) for name in node.inputs[1:] if name)
        return all(x and (x in self._graph.stored or x.op_type == "Constant") for x in others)

    def _mixes_entries(self, node: Node) -> bool:
        """Return whether a node that has run does more to a cache than work on each entry alone."""
        if self._definitions.traits(node) & (_MOVES | Trait.ELEMENTWISE):
            return False
        axes, shape = self._definitions.axes(node), self._definitions.value(node.inputs[0]).shape
        if not axes or not shape.has_rank:
            return True
        dims = self.tensors[node.inputs[0]].dims
        along = (link for link in axes.links if not link.input and link.use is not Use.KEPT)
        return any(symbols_of(shape[link.axis]) & dims for link in along)

    def _joins(self, node: Node) -> bool:
        """Return whether a node copies from any number of tensors, as Concat does."""
        copies = Trait.COPIES in self._definitions.traits(node)
        rule = self._sweep.binding(node).rule if copies else None
        return bool(rule and rule.parameters.variadic)

    def _past(self, node: Node) -> list[tuple[str, int]]:
        """Return the operands that a rule declares as caches, each with its axis."""
        rule = None if _is_border(node) else self._sweep.binding(node).rule
        if not rule or not rule.past:
            return []
        operands = zip(rule.parameters.inputs, node.inputs)
        return [(tensor, rule.past[name]) for name, tensor in operands if name in rule.past]

    def _may_append(self, node: Node) -> bool:
        if Trait.COPIES not in self._definitions.traits(node) or not node.outputs:
            return False
        # Only the axes of a plugin's operator can tell, and they need a sweep.
        if self._sweep.binding(node).is_builtin and not self._joins(node):
            return False
        return bool(self._parts(node))

    def _parts(self, join: Node) -> list[str]:
        """Return the inputs of a join that may be a cache, and those made of the same inputs."""
        copies = {name: self.tensors[name] for name in join.inputs if name in self.tensors}
        caches = (x for x in copies if not copies[x].is_computed or self._shows_a_cache(x, join))
        lengths = frozenset().union(*(copies[name].dims for name in caches))
        return [name for name in copies if not copies[name].dims.isdisjoint(lengths)]

    def _shows_a_cache(self, part: str, join: Node) -> bool:
        """Return whether more than the join says that a part is a cache.

        Images and audio are also scaled or cut before they are padded, and are never empty.
        """
        is_oldest = part == join.inputs[0]
        return self.tensors[part].is_named or (is_oldest and join.outputs[0] in self._returned)

    @cached_property
    def _returned(self) -> set[str]:
        """The tensors that the model hands back, as it does a cache for the next step."""
        found = {node.inputs[0] for node in self._graph.outputs}
        for node in reversed(self._operators):
            for slot, output in enumerate(node.outputs):
                if output in found:
                    found.update(self._sources(node, slot))
        return found

    def _joined_dims(self, node: Node) -> Iterator[Dim]:
        """Yield the dims that just one part has. Equal parts are a stack, and two cuts a roll."""
        parts = [
            (tensor, size)
            for tensor, axis in self._joined_axes(node)
            for size in self._size(tensor, axis)
        ]
        counts = Counter(symbol for _, size in parts for symbol in symbols_of(size))
        for tensor, size in parts:
            copy = self.tensors[tensor]
            is_whole = isinstance(size, Symbol) and not copy.is_computed
            lengths = [*symbols_of(size) & copy.dims]
            if copy.is_carried and not copy.is_named:
                continue  # the tokens of a decoding loop grow just as its cache does
            if len(lengths) != 1 or not (is_whole or self._shows_a_cache(tensor, node)):
                continue
            if counts[lengths[0]] == 1 and _is_empty_only_at_0(size, lengths[0]):
                yield lengths[0]

    def _joined_axes(self, node: Node) -> list[tuple[str, int]]:
        """Return each part with its joined axis. Other parts are taken to be like the copy."""
        values = self._sweep.values
        saved = {name: values.get(name) for name in (*node.inputs, *node.outputs)}
        like = values.get(self._parts(node)[0])
        values.update((name, like or self._sweep.unknown) for name in node.inputs if name)
        self._run(node, Scope(Facts(())))
        axes = self._definitions.axes(node)
        values.update(saved)
        return [(node.inputs[link.input], link.axis) for link in axes.joined] if axes else []

    def _infer(self, tensors: Iterable[str]) -> None:
        """Sweep only the nodes that `tensors` need. Of a loop, only the first trip counts.

        A branch that gives a copy counts as taken.
        """
        needed = {*tensors}
        nodes = []
        for node in reversed(self._operators) if needed else ():
            if not needed.isdisjoint(node.outputs):
                needed.update(node.reads if node.is_operator else self._sources(node, 0))
                nodes.append(node)
        for node in filter(None, map(self._graph.producers.get, needed)):
            if node in self._graph.stored:
                self._sweep.run(replace(node.body, initializers=[node], nodes=[]), self._scope)
        values = self._sweep.values
        values.update((name, self._sweep.unknown) for name in needed - values.keys())
        first = {node.outputs[0]: values[node.outputs[0]] for node in self._graph.declared}
        for node in reversed(nodes):
            if node.is_operator:
                self._run(node, self._scope)
            for slot, output in enumerate(node.outputs):
                if output in self.tensors and _is_border(node):
                    source = next(x for x in self._sources(node, slot) if x in self.tensors)
                    values[output] = first.get(source, self._sweep.unknown)
                elif output in self.tensors and self._mixes_entries(node):
                    values[output] = self._sweep.unknown
                first[output] = values.get(output)
        values.update(first)

    def _run(self, node: Node, scope: Scope) -> None:
        self._sweep.run(replace(node.body, initializers=[], nodes=[node], outputs=[]), scope)

    def _size(self, tensor: str, axis: int) -> list[Dim]:
        value = self._sweep.values.get(tensor) if tensor in self.tensors else None
        return [*value.shape.dims[axis:][:1]] if value and value.shape.has_rank else []


def _in_order(body: Body) -> Iterator[Node]:
    """Yield the operators, and the inputs of their bodies, in an order that can run."""
    for node in body.nodes:
        for inner in node.bodies.values():
            yield from inner.inputs
            yield from _in_order(inner)
        yield node


def _is_border(node: Node) -> bool:
    """Return whether a node has bodies, or is the input of one."""
    return bool(node.bodies) or not node.is_operator


def _is_empty_only_at_0(size: Dim, length: Symbol) -> bool:
    """Return whether a part grows from the first entry on. One that drops entries is a shift."""
    at_0, at_1 = (Substitution.of({length: count})(size) for count in (0, 1))
    return at_1 != 0 and at_0 == 0


def _dims_of_one_branch(graph: Graph, flow: ControlFlow, flags: set[str]) -> set[Dim]:
    """Return the dims of the inputs that only one branch reads, of an If on one of `flags`."""
    switches = (control for control in map(flow.of, flow.owners) if flags & {*control.deciders})
    branches = [branch for control in switches for branch in control.branches]
    optional: set[Dim] = set()
    required: set[Dim] = set()
    for node, kind in graph.declared.items() if branches else ():
        name = node.outputs[0]
        readers = [reader for reader in graph.readers(name) if name in reader.inputs]
        is_optional = readers and any(_all_inside(readers, branch) for branch in branches)
        if innermost(kind).has_rank:
            (optional if is_optional else required).update(innermost(kind).dims)
    return optional - required


def _all_inside(nodes: Iterable[Node], branch: Body) -> bool:
    return all(any(x.body is branch for x in (node, *node.owners)) for node in nodes)
