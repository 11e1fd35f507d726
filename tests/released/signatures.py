"""Whether every call that an old signature took still means the same."""

import ast
import inspect
from enum import Enum
from inspect import Parameter

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parse(parameters):
    """Return the signature of a parameter list. A default of `...` is one that is no literal."""
    tree = ast.parse(f"lambda {parameters}: None", mode="eval")
    return inspect.signature(eval(compile(tree, "surface.txt", "eval")))


def breaks(old, new):
    """Yield each way in which a call to `old` fails with `new`, or means something else."""
    now = list(new.parameters.values())
    kinds = {parameter.kind for parameter in now}
    kept = set()
    for position, was in enumerate(old.parameters.values()):
        if was.kind in VARIADIC:
            if was.kind not in kinds or (
                was.kind is Parameter.VAR_POSITIONAL
                and [parameter.kind for parameter in now].index(was.kind) != position
            ):
                yield f"{was} is gone or has moved"
            continue
        at_position = now[position] if position < len(now) else None
        by_position = was.kind is Parameter.POSITIONAL_ONLY
        match = at_position if by_position else new.parameters.get(was.name)
        if match is None or match.kind in VARIADIC:
            yield f"{was.name} is gone"
            continue
        kept.add(match.name)
        if was.kind in POSITIONAL and (match is not at_position or match.kind not in POSITIONAL):
            yield f"{was.name} has moved"
        if not by_position and match.kind is Parameter.POSITIONAL_ONLY:
            yield f"{was.name} is no keyword"
        if was.default is not was.empty and not _keeps_default(was.default, match.default):
            yield f"{was.name} has another default"
    for added in now:
        if added.name not in kept and added.kind not in VARIADIC and added.default is added.empty:
            yield f"{added.name} is new and required"


def _keeps_default(old, new):
    if old is ...:
        return new is not Parameter.empty
    return old == (new.value if isinstance(new, Enum) else new)
