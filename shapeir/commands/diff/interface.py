"""Changes that show without any size: names, dtypes, ranks and opsets."""

from collections.abc import Iterator, Mapping

from shapeir.analysis.contract import Terms
from shapeir.commands.diff.release import Release
from shapeir.findings import Finding, Severity
from shapeir.findings.releases import INPUT_CHANGED, OPSET_RAISED, OUTPUT_CHANGED
from shapeir.tensor import MapType, OptionalType, TensorShape, Type, describe
from shapeir.wording import listed


def input_changes(old: Terms, new: Terms) -> Iterator[Finding]:
    """Yield what stops an old caller's feeds from being accepted at any size."""
    required = {name: kind for name, kind in old.inputs.items() if name not in old.optional}
    needed = {
        name: kind
        for name, kind in new.inputs.items()
        if name not in new.optional and (name in required or not isinstance(kind, OptionalType))
    }
    renamed = _renames(
        {name: kind for name, kind in required.items() if name not in new.inputs},
        {name: kind for name, kind in needed.items() if name not in old.inputs},
    )
    for name, kind in required.items():
        if name not in new.inputs:
            yield INPUT_CHANGED.at(*_gone("input", name, renamed))
        elif not fits(kind, new.inputs[name]):
            yield INPUT_CHANGED.at(*_retyped("input", name, kind, new.inputs[name]))
    successors = {*renamed.values()}
    for name in needed:
        if name not in required and name not in successors:
            how = "has lost its default" if name in old.inputs else "is new and has no default"
            yield INPUT_CHANGED.at(f"input:{name}", f"input '{name}' {how}, so it must be fed")
    if lost := [name for name in old.inputs if name in old.optional and _is_lost(name, old, new)]:
        message = f"the default of {listed(map(repr, lost))} can no longer be overridden as before"
        yield INPUT_CHANGED.at(None, message, severity=Severity.WARNING)


def _is_lost(name: str, old: Terms, new: Terms) -> bool:
    before, after = old.inputs[name], new.inputs.get(name)
    if after is None or not fits(before, after):
        return True
    is_static = isinstance(after, TensorShape) and after.is_static
    return is_static and before != after


def output_changes(old: Terms, new: Terms) -> Iterator[Finding]:
    """Yield the outputs that are gone, retyped, moved or new."""
    added = {name: kind for name, kind in new.outputs.items() if name not in old.outputs}
    gone = {name: kind for name, kind in old.outputs.items() if name not in new.outputs}
    renamed = _renames(gone, added)
    for name, kind in old.outputs.items():
        if name in gone:
            yield OUTPUT_CHANGED.at(*_gone("output", name, renamed))
        elif not fits(kind, new.outputs[name]):
            yield OUTPUT_CHANGED.at(*_retyped("output", name, kind, new.outputs[name]))
    moved = [] if gone else [a for a, b in zip(old.outputs, new.outputs) if a != b]
    if moved:
        message = f"{listed(map(repr, moved))} moved, for callers that take outputs by position"
        yield OUTPUT_CHANGED.at(f"output:{moved[0]}", message, severity=Severity.WARNING)
    successors = {*renamed.values()}
    for name in (name for name in added if name not in successors):
        message = f"output '{name}' is new"
        yield OUTPUT_CHANGED.at(f"output:{name}", message, severity=Severity.INFO)


def opset_changes(old: Release, new: Release) -> Iterator[Finding]:
    for domain, version in new.opsets.items():
        name, before = domain or "ai.onnx", old.opsets.get(domain)
        if before is None:
            yield OPSET_RAISED.at(None, f"the model now uses {name} {version}")
        elif version > before:
            yield OPSET_RAISED.at(None, f"the opset of {name} rose from {before} to {version}")
    if new.ir_version > old.ir_version:
        message = f"the IR version rose from {old.ir_version} to {new.ir_version}"
        yield OPSET_RAISED.at(None, message)


def fits(old: Type, new: Type) -> bool:
    """Return whether two types agree in all but their dims, as far as each is known."""
    if isinstance(old, TensorShape) and isinstance(new, TensorShape):
        same_dtype = old.dtype is new.dtype or not (old.dtype and new.dtype)
        return same_dtype and (not (old.has_rank and new.has_rank) or old.rank == new.rank)
    if isinstance(old, TensorShape) or isinstance(new, TensorShape):
        tensor = old if isinstance(old, TensorShape) else new
        return isinstance(tensor, TensorShape) and not tensor.dtype
    if isinstance(old, MapType):
        return isinstance(new, MapType) and old.key is new.key and fits(old.value, new.value)
    if isinstance(new, MapType):
        return False
    return type(old) is type(new) and fits(old.element, new.element)


def _renames(gone: Mapping[str, Type], added: Mapping[str, Type]) -> dict[str, str]:
    """Pair the names that went with those that came, in order, where their types agree."""
    return {old: new for old, new in zip(gone, added) if fits(gone[old], added[new])}


def _gone(side: str, name: str, renamed: Mapping[str, str]) -> tuple[str | None, str]:
    if name in renamed:
        return f"{side}:{renamed[name]}", f"{side} '{name}' is now called '{renamed[name]}'"
    return None, f"{side} '{name}' was removed"


def _retyped(side: str, name: str, old: Type, new: Type) -> tuple[str, str]:
    return f"{side}:{name}", f"{side} '{name}' was {describe(old)} and is now {describe(new)}"
