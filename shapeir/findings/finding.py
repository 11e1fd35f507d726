"""What a check says about a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any

MAX_RELATED = 5


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def order(self) -> int:
        """A key that sorts errors first."""
        return list(Severity).index(self)

    def at_least(self, other: Severity) -> bool:
        return self.order <= other.order


@dataclass(frozen=True)
class Evidence:
    """What it takes to see a finding of a run again."""

    feeds: Mapping[str, Any] = field(default_factory=dict)
    keywords: Mapping[str, Any] = field(default_factory=dict)  # of `verify`, each also a flag
    # The reference's tensor for each one of the model that differs from it, the earliest first.
    counterparts: Mapping[str, str] = field(default_factory=dict)
    # A tensor that is masked or cached already would break a property if it became a free input.
    needs_sources: bool = False


@dataclass(frozen=True)
class Reproducer:
    """A piece of a model that was seen to give a finding again, or the reason why there is none."""

    command: str | None = None
    files: tuple[Path, ...] = ()  # the piece first
    reason: str | None = None


@dataclass(frozen=True)
class Culprit:
    """A node that causes a finding, and the part of it that does, if that is known."""

    node: str  # its key
    attribute: str | None = None
    operand: int | None = None  # a position among its inputs


@dataclass(frozen=True)
class Finding:
    """One fault, likely mistake or piece of advice."""

    code: str
    severity: Severity
    message: str
    node: str | None = None  # a node's key, or None for the whole model
    related: tuple[str, ...] = ()  # the keys of other nodes to look at, the likeliest first
    cause: str | None = None  # in words
    help: str | None = None
    source: str | None = None  # the line or module that the exporter recorded for the node
    marks: tuple[tuple[str, int], ...] = ()  # each offending tensor and axis, or an axis's path
    # A finding that was merged, moved or given a new code lists here what earlier releases
    # reported in its place. Baselines store and match those, so that old entries keep working.
    stands_for: tuple[Finding, ...] = field(default=(), repr=False)
    # What tells it from the other findings of its code at its node, whatever the message says.
    # Baselines store these, so a released fact keeps its name and its spelling.
    facts: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)
    fixable: bool = field(default=False, compare=False)  # whether `fix` repairs it
    sizes: tuple[tuple[str, int], ...] = field(default=(), compare=False)  # at which it fails
    # The tensor and position of each element of a shape vector that gives an offending dim.
    elements: tuple[tuple[str, int], ...] = field(default=(), compare=False, repr=False)
    evidence: Evidence | None = field(default=None, compare=False, repr=False)
    reproducer: Reproducer | None = field(default=None, compare=False, repr=False)  # on request
    # The cause as data. It may be the finding's own node, and is empty if it is not known.
    culprits: tuple[Culprit, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Code:
    """A kind of finding, with what `shapeir explain` says about it."""

    name: str
    summary: str
    severity: Severity = Severity.ERROR
    reason: str = ""
    example: str = ""  # a model in ONNX text, less its header, that gives this finding
    fix: str = ""
    unchecked: bool = False  # it says that a check could not be made, which fails `--strict`
    supersedes: str = ""  # a code that it says all of, and that is then not shown at the same node
    caveat: str = ""  # what the verdict adds about a model that passes in spite of it
    is_property: bool = False  # a broken property, which gets a reproducer even as a warning

    def __post_init__(self) -> None:
        texts = (self.name, self.summary, self.reason, self.example, self.fix)
        for text in (*texts, self.supersedes, self.caveat):
            if not isinstance(text, str):
                raise TypeError(f"the name and the words of a code must be text, not {text!r}")
        if self.summary in [*Severity]:
            raise ValueError(f"the code {self.name} needs a summary before its severity")
        if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", self.name):
            raise ValueError(
                f"'{self.name}' is not a valid name for a code: write it like 'reshape-size'"
            )
        object.__setattr__(self, "severity", Severity(self.severity))

    def at(
        self,
        node: str | None,
        message: str,
        *,
        related: Iterable[str] = (),
        cause: str | None = None,
        culprits: Iterable[Culprit | str] = (),
        help: str | None = None,
        severity: Severity | None = None,
        marks: Iterable[tuple[str, int]] = (),
        sizes: Iterable[tuple[str, int]] = (),
        facts: Mapping[str, object] | None = None,
        evidence: Evidence | None = None,
    ) -> Finding:
        """Return a finding of this kind at the node with the key `node`."""
        others = islice(dict.fromkeys(key for key in related if key != node), MAX_RELATED)
        blamed = (Culprit(each) if isinstance(each, str) else each for each in culprits)
        level = Severity(severity or self.severity)
        return Finding(
            self.name,
            level,
            message,
            node,
            (*others,),
            cause,
            help,
            marks=(*marks,),
            sizes=(*sizes,),
            facts=tuple((str(name), str(value)) for name, value in (facts or {}).items()),
            evidence=evidence,
            culprits=(*islice(dict.fromkeys(blamed), MAX_RELATED),),
        )
