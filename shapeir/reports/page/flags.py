"""The options of a check, spelled as flags of the command line."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from shapeir.session.baseline import Baseline
from shapeir.session.options import Options


def flags_text(options: Options) -> str:
    """Return the flags for what differs from the defaults, whether typed or set by a config."""
    return shlex.join(_words(options))


def _words(options: Options) -> Iterator[str]:
    for field in fields(Options):
        given, flag = getattr(options, field.name), f"--{field.name.replace('_', '-')}"
        if given == field.default or field.name == "options":  # a pass's own options have no flag
            continue
        if given is True:
            yield flag
        else:
            for argument in _arguments(field.name, given):
                yield from (flag, argument)


def _arguments(option: str, given: Any) -> list[str]:
    if isinstance(given, Baseline):
        return [str(given.path)]
    if isinstance(given, Mapping):
        sign, between = (":", "x") if option == "shape" else ("=", ",")
        return [name + sign + between.join(_texts(value)) for name, value in given.items()]
    return _texts(given)


def _texts(given: Any) -> list[str]:
    return [*map(str, given)] if isinstance(given, list | tuple) else [str(given)]
