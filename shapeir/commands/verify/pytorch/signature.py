"""Matching a model's flat inputs and outputs with the arguments and results of `forward`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature
from typing import Any, TypeAlias

from shapeir.errors import OptionError
from shapeir.tensor import SequenceType, TensorShape, Type
from shapeir.wording import listed

Tree: TypeAlias = "str | tuple[Tree, ...] | dict[str, Tree]"
"""An argument, with the name of an input in place of each tensor."""

Path: TypeAlias = tuple[str, ...]

CACHE = "past_key_values"
USE_A_FUNCTION = "give `against` a function that calls the module"

_CACHES = (CACHE, "past_key_value", "past", "past_kv", "cache", "kv_cache")
_CACHE_ENTRY = re.compile(
    r"(?:past|present)(?:_key_values?)?[._](\d+)[._](?:decoder[._]|(encoder)[._])?(key|value)"
)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def bindings(signature: Signature, inputs: Sequence[str]) -> list[dict[str, Tree]]:
    """Return the ways to give `inputs` to the parameters, the likeliest first."""
    parameters = signature.parameters.values()
    named = [p.name for p in parameters if p.kind not in _VARIADIC]
    needed = [name for name in named if signature.parameters[name].default is Parameter.empty]
    by_name: dict[str, Tree] = {name: name for name in inputs if name in named}
    rest = [name for name in inputs if name not in named]
    nested = dict(by_name)
    for parameter in (name for name in named if name not in by_name):
        if parts := _parts(parameter, rest):
            nested[parameter] = _tree(parts)
            rest = [name for name in rest if name not in parts.values()]
    found = [*_completed(signature, nested, rest)]
    if nested != by_name:  # `input_ids` and `input_mask` need not be parts of `input`
        found += _completed(signature, by_name, [name for name in inputs if name not in named])
    if whole := [binding for binding in found if binding.keys() >= {*needed}]:
        return whole
    takes = f"the module's forward takes {_quoted(named)} and the model {_quoted(inputs)}"
    if found:
        takes += f", so nothing gives {_quoted([n for n in needed if n not in found[-1]])}"
    raise OptionError(f"{takes}: {USE_A_FUNCTION}")


def _completed(
    signature: Signature, bound: dict[str, Tree], rest: Sequence[str]
) -> Iterator[dict[str, Tree]]:
    """Give the inputs whose names do not fit to the free parameters, in order."""
    parameters = signature.parameters.values()
    variadic = {p.kind: p.name for p in parameters if p.kind in _VARIADIC}
    free = [p.name for p in parameters if p.kind not in _VARIADIC and p.name not in bound]
    if len(rest) <= len(free):
        yield bound | dict(zip(free, rest))
    elif Parameter.VAR_POSITIONAL in variadic:
        surplus = {variadic[Parameter.VAR_POSITIONAL]: tuple(rest[len(free) :])}
        yield {**bound, **dict(zip(free, rest)), **surplus}
    elif free:  # an exporter flattens a tuple, such as an LSTM's state, or a dict
        last = rest[len(free) - 1 :]
        yield {**bound, **dict(zip(free, rest)), free[-1]: tuple(last)}
        yield {**bound, **dict(zip(free, rest)), free[-1]: {name: name for name in last}}
    if rest and Parameter.VAR_KEYWORD in variadic:
        yield {**bound, variadic[Parameter.VAR_KEYWORD]: {name: name for name in rest}}


def _parts(parameter: str, inputs: Sequence[str]) -> dict[Path, str]:
    """Return the inputs that are named like parts of a parameter, as `state.0` or `batch_ids`."""
    parts = {}
    for name in inputs:
        path = _spelt_out(name, parameter) if parameter in _CACHES else name
        if match := re.fullmatch(rf"{parameter}(?:\.(.+)|_(\d+(?:_\d+)*)|_(.+))", path):
            dotted, numbered, key = match.groups()
            parts[
                (key,) if key else tuple(dotted.split(".") if dotted else numbered.split("_"))
            ] = name
    return parts if len(parts) > 1 else {}  # a lone `input.1` or `input_ids` is the whole `input`


def _tree(parts: Mapping[Path, str]) -> Tree:
    if () in parts:
        return parts[()]
    branches = {
        key: _tree({path[1:]: name for path, name in parts.items() if path[0] == key})
        for key in dict.fromkeys(path[0] for path in parts)
    }
    if all(map(str.isdecimal, branches)):
        return tuple(branches[key] for key in sorted(branches, key=int))
    return branches


def _spelt_out(name: str, cache: str = CACHE) -> str:
    """Return the place of a cache's entry in the tuples of Hugging Face, or any other name."""
    if not (match := _CACHE_ENTRY.fullmatch(name)):
        return name
    layer, is_cross, kind = match.groups()
    return f"{cache}.{layer}.{(2 if is_cross else 0) + ('key', 'value').index(kind)}"


def leaves(result: Any, path: Path = ()) -> Iterator[tuple[str, Any]]:
    """Yield each value in a result with its path, in the order in which exporters flatten it."""
    if hasattr(result, "self_attention_cache"):
        own, cross = _layers(result.self_attention_cache), _layers(result.cross_attention_cache)
        result = [(*first, *second) for first, second in zip(own, cross)]
    elif hasattr(result, "get_seq_length"):
        result = _layers(result)
    elif hasattr(result, "_asdict"):
        result = result._asdict()
    elif is_dataclass(result) and not isinstance(result, Mapping):
        result = {field.name: getattr(result, field.name) for field in fields(result)}
    if isinstance(result, Mapping | list | tuple):
        for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from leaves(part, (*path, str(key)))
    elif hasattr(result, "shape") or isinstance(result, int | float):
        yield ".".join(path), result


def _layers(cache: Any) -> Sequence[tuple[Any, Any]]:
    """Return the keys and the values in a cache of Hugging Face."""
    return [layer[:2] for layer in cache]


def matched(results: Mapping[str, Any], outputs: Mapping[str, Type]) -> dict[str, Any]:
    """Return the array of each output that has one: by name, then by position or by shape."""
    keyed = {path.replace(".", "_"): path for path in results if not path[:1].isdecimal()}
    spellings = {name: _spelt_out(name).replace(".", "_") for name in outputs}
    paths = {name: keyed[spelt] for name, spelt in spellings.items() if spelt in keyed}
    names = [name for name in outputs if name not in paths]
    free = [path for path in results if path not in paths.values()]
    if lists := [name for name in names if isinstance(outputs[name], SequenceType)]:
        return {lists[0]: [*results.values()]} if len(outputs) == 1 else {}
    if len(names) == len(free):
        paths.update(zip(names, free))
    else:
        fits = {name: [p for p in free if _fits(results[p], outputs[name])] for name in names}
        claims = [path for fitting in fits.values() for path in fitting]
        sole = {name: fitting[0] for name, fitting in fits.items() if len(fitting) == 1}
        paths.update((name, path) for name, path in sole.items() if claims.count(path) == 1)
    return {name: results[paths[name]] for name in outputs if name in paths}


def _fits(array: Any, kind: Type) -> bool:
    if not isinstance(kind, TensorShape) or not kind.has_rank:
        return True
    sizes = (size == dim for size, dim in zip(array.shape, kind) if isinstance(dim, int))
    return len(array.shape) == kind.rank and all(sizes)


def _quoted(names: Sequence[str]) -> str:
    return listed([f"'{name}'" for name in names]) or "nothing"
