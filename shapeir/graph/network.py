"""The networkx side of a graph: tables that are filled on first use, and guards on changing them.

Many algorithms of networkx copy a graph and then change the copy. So a loaded graph refuses a
change, while a copy accepts it and from then on stands for no model.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, MutableMapping
from functools import wraps
from typing import TYPE_CHECKING, Any

import networkx as nx

from shapeir.errors import ShapeirError
from shapeir.graph.nodes import Node

if TYPE_CHECKING:
    _Base = nx.MultiDiGraph[str]
else:
    _Base = nx.MultiDiGraph

USE_THE_EDITOR = "use context.edit in a pass to change a model"
_TABLES = ("_attributes", "_successors", "_predecessors")
_VIEWS = ("nodes", "adj", "succ", "pred", "edges", "in_edges", "out_edges")
_CACHED = (*_VIEWS, "degree", "in_degree", "out_degree")
_FROM_THE_MODEL = ("op_type", "shapes", "tensor")

Labels = dict[Hashable, dict[str, Any]]
"""The attributes that a user has set, by a node's key or by an edge's (source, target, slot)."""


class GraphChangeError(ShapeirError):
    """A model was to be changed through networkx, which cannot say what the new model is."""


class _LazyTable:
    """One of networkx's tables of nodes or edges, which is filled in when it is first read."""

    def __init__(self, table: str, fill: str) -> None:
        self.table, self.fill = table, fill

    def __get__(self, graph: NetworkxGraph, owner: type | None = None) -> Any:
        if self.table not in vars(graph):
            getattr(graph, self.fill)()
        return vars(graph)[self.table]

    def __set__(self, graph: NetworkxGraph, table: Any) -> None:
        vars(graph)[self.table] = table
        for view in _CACHED:
            vars(graph).pop(view, None)


class _Attributes(dict[str, Any], MutableMapping[str, Any]):
    """The attributes of a node, or else of an edge. Setting `shapes` sets the node's own."""

    __slots__ = ("_graph", "_guarded", "_node")

    def __init__(self, graph: NetworkxGraph, node: Node | None, **values: Any) -> None:
        super().__init__(values)
        self._graph, self._node, self._guarded = graph, node, "op_type" if node else "tensor"

    def __setitem__(self, name: str, value: Any) -> None:
        if name == self._guarded and value != self.get(name):
            self._graph._before_change(f"set {name}")
        if name == "shapes" and self._node:
            self._node.shapes = value
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        if name == self._guarded:
            self._graph._before_change(f"delete {name}")
        super().__delitem__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    if not TYPE_CHECKING:  # those of dict would go around the two methods above
        update, pop = MutableMapping.update, MutableMapping.pop
        clear, popitem = MutableMapping.clear, MutableMapping.popitem

        def __ior__(self, other):
            self.update(other)
            return self


def _guarded(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def guarded(graph: NetworkxGraph, *arguments: Any, **keywords: Any) -> Any:
        graph._before_change(f"call {method.__name__}")
        return method(graph, *arguments, **keywords)

    return guarded


class NetworkxGraph(_Base):
    """Shows the nodes of a model to networkx. One that networkx itself made holds no model."""

    by_key: dict[str, Node]
    producers: dict[str, Node]
    has_model = False
    _is_copy = False

    _node = _LazyTable("_attributes", "_describe")
    _adj = _succ = _LazyTable("_successors", "_connect")
    _pred = _LazyTable("_predecessors", "_connect")

    remove_node = _guarded(_Base.remove_node)
    remove_nodes_from = _guarded(_Base.remove_nodes_from)
    remove_edge = _guarded(_Base.remove_edge)
    clear = _guarded(_Base.clear)
    clear_edges = _guarded(_Base.clear_edges)

    # Adding what is there already only sets attributes, which is allowed.
    def add_node(self, node_for_adding: str, **attributes: Any) -> None:
        if node_for_adding not in self:
            self._before_change("add a node")
        super().add_node(node_for_adding, **attributes)

    def add_nodes_from(self, nodes_for_adding: Iterable[Any], **attributes: Any) -> None:
        nodes = [*nodes_for_adding]
        keys = (node[0] if isinstance(node, tuple | list) and node else node for node in nodes)
        if not all(key in self for key in keys):
            self._before_change("add a node")
        super().add_nodes_from(nodes, **attributes)

    def add_edge(  # type: ignore[override]
        self, u_for_edge: str, v_for_edge: str, key: Any = None, **attributes: Any
    ) -> Any:
        if key is None or not self.has_edge(u_for_edge, v_for_edge, key):
            self._before_change("add an edge")
        return super().add_edge(u_for_edge, v_for_edge, key, **attributes)

    def __len__(self) -> int:
        return len(self.by_key if self.has_model else self._node)

    def reset_tables(self) -> None:
        """Show networkx the nodes in `by_key`. Those that it knew keep the user's attributes."""
        labels = self._labels()
        for name in (*_TABLES, *_CACHED):
            vars(self).pop(name, None)
        getattr(self, "__networkx_cache__", {}).clear()
        self.has_model = True
        self._add_labels(labels)

    def _before_change(self, change: str) -> None:
        if not self.has_model:
            return
        if not self._is_copy:
            raise GraphChangeError(
                f"cannot {change} through networkx, as the model would not follow: "
                f"{USE_THE_EDITOR}, or change graph.copy() for an analysis of your own"
            )
        _ = self._node, self._succ  # the tables must be filled while the model is there
        self.has_model = False

    def _labels(self) -> Labels:
        items: list[Any] = [*vars(self).get("_attributes", {}).items()]
        if "_successors" in vars(self):
            items += ((edge[:3], edge[3]) for edge in self.edges(keys=True, data=True))
        found = (
            (key, {name: value for name, value in values.items() if name not in _FROM_THE_MODEL})
            for key, values in items
        )
        return {key: values for key, values in found if values}

    def _add_labels(self, labels: Labels) -> None:
        for key, values in labels.items():
            if isinstance(key, tuple) and self.has_edge(*key):
                self.edges[key].update(values)
            elif key in self.by_key:
                self._node[key].update(values)

    def _describe(self) -> None:
        vars(self)["_attributes"] = {
            key: _Attributes(self, node, op_type=node.op_type, shapes=node.shapes)
            for key, node in self.by_key.items()
        }

    def _connect(self) -> None:
        successors: dict[str, Any] = {key: {} for key in self.by_key}
        predecessors: dict[str, Any] = {key: {} for key in self.by_key}
        for key, node in self.by_key.items():
            for slot, tensor in enumerate(node.reads):
                if source := self.producers.get(tensor):
                    slots = successors[source.key].setdefault(key, {})
                    slots[slot] = _Attributes(self, None, tensor=tensor)
                    predecessors[key][source.key] = slots
        vars(self).update(_successors=successors, _predecessors=predecessors)


def require_model(graph: object) -> None:
    """Raise `ShapeirError` unless `graph` is a loaded graph or an unchanged copy of one."""
    if not (isinstance(graph, NetworkxGraph) and graph.has_model):
        raise GraphChangeError(
            "this graph was made or changed through networkx, so it is not a model: "
            f"{USE_THE_EDITOR}"
        )
