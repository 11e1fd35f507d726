"""Which outputs and inputs a pair of names with `*` stands for."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shapeir.errors import OptionError
from shapeir.wording import listed, suggestion


class Names(NamedTuple):
    """The outputs or the inputs of a model."""

    model: str  # as a message calls it
    known: Sequence[str]


def name_pairs(output: str, name: str, outputs: Names, inputs: Names) -> list[tuple[str, str]]:
    """Return each output with its input. Each `*` of the input repeats one of the output."""
    pairs = [(output, name)]
    if "*" in output and output not in outputs.known:
        pairs = [*_matches(output, name, outputs)]
    for source, target in pairs:
        _require(source, outputs, "output")
        _require(target, inputs, "input")
    return pairs


def _matches(output: str, name: str, outputs: Names) -> Iterator[tuple[str, str]]:
    first, *rest = name.split("*")
    if len(rest) != output.count("*"):
        raise OptionError(f"'{output}' and '{name}' need the same number of *")
    regex = re.compile("(.*)".join(map(re.escape, output.split("*"))), re.DOTALL)
    matches = [*filter(None, map(regex.fullmatch, outputs.known))]
    if not matches:
        raise OptionError(
            f"no output of {outputs.model} matches '{output}': it has {listed(outputs.known)}"
        )
    for match in matches:
        yield match[0], first + "".join(part + after for part, after in zip(match.groups(), rest))


def _require(name: str, names: Names, role: str) -> None:
    if name not in names.known:
        raise OptionError(f"{names.model} has no {role} '{name}': {suggestion(name, names.known)}")
