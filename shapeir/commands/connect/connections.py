"""Which output feeds which input, as `--connect` spells it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from shapeir.commands.name_patterns import Names, name_pairs
from shapeir.errors import OptionError
from shapeir.files import ModelFile
from shapeir.graph.attributes import text
from shapeir.wording import listed


@dataclass(frozen=True, eq=False)
class Member:
    """One model of a chain."""

    label: str  # its file's name, or its path if another model has that name too
    path: Path
    file: ModelFile


class Connection(NamedTuple):
    source: Member
    output: str
    target: Member
    input: str


def split_model(spelt: str, members: Sequence[Member]) -> tuple[Member, str] | None:
    """Return the model and the name in `MODEL:NAME`. Both may hold colons."""
    for colon in re.finditer(":", spelt):
        model = spelt[: colon.start()].strip()
        for member in members:
            if model == member.label or os.path.realpath(model) == os.path.realpath(member.path):
                return member, spelt[colon.end() :]
    return None


def read_connections(texts: Iterable[str], members: Sequence[Member]) -> list[Connection]:
    """Return a connection for each input that is fed. Refuse one that is fed twice."""
    found: dict[tuple[Member, str], Connection] = {}
    for spelt in texts:
        for new in _expanded(_parsed(spelt, members)):
            if (old := found.setdefault((new.target, new.input), new)) != new:
                raise OptionError(
                    f"input '{new.input}' of {new.target.label} is fed twice: by "
                    f"{old.source.label}:{old.output} and by {new.source.label}:{new.output}"
                )
    return [*found.values()]


def running_order(members: Sequence[Member], connections: Iterable[Connection]) -> list[Member]:
    """Return the models, each after those that feed it."""
    sorter: TopologicalSorter[Member] = TopologicalSorter(dict.fromkeys(members, ()))
    for connection in connections:
        if connection.source is not connection.target:
            sorter.add(connection.target, connection.source)
    try:
        return [*sorter.static_order()]
    except CycleError as error:
        cycle = " feeds ".join(member.label for member in error.args[1])
        raise OptionError(f"the connections form a cycle: {cycle}; leave one out") from None


def _parsed(spelt: str, members: Sequence[Member]) -> Connection:
    unknown = None
    for equals in re.finditer("=", spelt):
        sides = spelt[: equals.start()], spelt[equals.end() :]
        source, target = (split_model(side, members) for side in sides)
        if source and target:
            return Connection(*source, *target)
        if all(":" in side for side in sides):
            unknown = unknown or sides[bool(source)].partition(":")[0]
    if unknown is None:
        raise OptionError(f"cannot read --connect '{spelt}': write it like A.onnx:out=B.onnx:in")
    labels = listed(member.label for member in members)
    raise OptionError(f"--connect names the model '{unknown}', but those given are {labels}")


def _expanded(pattern: Connection) -> Iterator[Connection]:
    """Yield what a connection stands for."""
    outputs = [text(value.name) for value in pattern.source.file.proto.graph.output]
    inputs = [text(value.name) for value in pattern.target.file.proto.graph.input]
    source, target = Names(pattern.source.label, outputs), Names(pattern.target.label, inputs)
    for output, name in name_pairs(pattern.output, pattern.input, source, target):
        yield pattern._replace(output=output, input=name)
