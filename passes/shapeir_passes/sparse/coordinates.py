"""What the rules of sparse layers hand on to one another.

A sparse tensor is a plain [rows, channels] shape. Each set of coordinates has a dim of its own for
the rows, so the set follows a tensor through any operator that keeps its rows.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from shapeir.plugin import Code, Dim, Node, Op, Origin, origin_of
from shapeir_passes.sparse.keys import Axes, CoordinateKey, KernelMapKey


@dataclass(eq=False)
class CoordinateSet:
    key: CoordinateKey
    rows: Dim
    maker: Node | None = None  # None for what comes from outside the sparse layers
    grid: Axes | None = None  # None where it is unbounded, or not known
    root: str = ""  # the id of the input that it derives from
    is_certain: bool = True  # False after a fault or an unknown operator: it may be any other set

    def differs_from(self, other: CoordinateSet) -> bool:
        """Return whether two sets are known to be different ones. Two inputs may be the same."""
        is_known = self.is_certain and other.is_certain and bool(self.maker or other.maker)
        return is_known and self.rows != other.rows

    def __str__(self) -> str:
        return f"those that {self.maker.key} makes" if self.maker else "the input's"


@dataclass(frozen=True, eq=False)
class Rulebook:
    """A kernel map as the runtime builds it."""

    key: KernelMapKey
    source: CoordinateSet
    target: CoordinateSet
    builder: Node
    name: str = ""
    recipe: Hashable = None  # equal for those that one rulebook could replace

    @property
    def is_submanifold(self) -> bool:
        return self.key.source == self.key.target


class Coordinates:
    """The sets and rulebooks of one analysis. A node that runs again overwrites what it wrote."""

    def __init__(self) -> None:
        self.by_rows: dict[Dim, CoordinateSet] = {}
        self.by_key: dict[CoordinateKey, CoordinateSet] = {}
        self.by_tensor: dict[str, CoordinateSet] = {}  # where coordinates are tensors themselves
        self.rulebooks: dict[Hashable, Rulebook] = {}  # by what a layer looks one up with
        self.layers: dict[Node, Rulebook] = {}

    def of(self, op: Op, rows: Dim, rank: int) -> CoordinateSet:
        """Return the set that has these rows. Rows that no layer has made are an input's."""
        if rows not in self.by_rows:
            known = (points for points in self.by_rows.values() if op.simplify(points.rows) == rows)
            self.by_rows[rows] = next(known, None) or self.given(rows, rank)
        return self.by_rows[rows]

    def given(self, rows: Dim, rank: int) -> CoordinateSet:
        """Return a new set for coordinates that come from outside the sparse layers."""
        name = f"input {len(self.by_key)}" if self.by_key else ""
        is_certain = origin_of(rows) is Origin.INPUT and len(getattr(rows, "symbols", ())) < 2
        key = CoordinateKey((1,) * rank, name)
        return self.add(CoordinateSet(key, rows, root=name, is_certain=is_certain))

    def add(self, new: CoordinateSet) -> CoordinateSet:
        self.by_key[new.key] = new
        if new.maker or new.rows not in self.by_rows:
            self.by_rows[new.rows] = new
        return new


def refuse(op: Op, code: Code, phrase: str, *dims: Dim, help: str | None = None) -> None:
    """Record an error whose `phrase` follows the operator's name, and let the rule go on."""
    need = "inputs that fit"
    op.require(False, need, *dims, code=code, affects_dims=False, error=lambda: (phrase, help))


def require_same(op: Op, a: CoordinateSet, b: CoordinateSet, what: str, code: Code) -> None:
    """Require that two operands, together called `what`, have one set of coordinates."""
    if a.differs_from(b):
        refuse(
            op, code, f"needs {what} on the same coordinates, but gets {a} and {b}", a.rows, b.rows
        )
    else:
        op.require_equal(a.rows, b.rows, f"rows in {what}")
