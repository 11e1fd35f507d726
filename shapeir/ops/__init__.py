"""The built-in shape rules: a folder for each domain, and in it a module for each family."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module
from pkgutil import iter_modules

from shapeir.inference import Dialect, Fold, Rule, RuleBook
from shapeir.inference.rules import AnyFold, AnyRule

_Index = Mapping[tuple[str, str], Sequence[AnyRule | AnyFold]]
_FOLDERS = {"": "standard", "ai.onnx.ml": "ml", "com.microsoft": "microsoft"}
_EVERY_FOLDER = (*_FOLDERS.values(), "preview")
_DRAFTED = frozenset({"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"})
"""Operators that onnxruntime runs in opsets before the one that made them standard."""


def rule_book(added: Iterable[AnyRule] = (), dialects: Iterable[Dialect] = ()) -> RuleBook:
    """Return the built-in rules together with those `added`."""
    return RuleBook(_find, added, dialects)


def builtin_rules() -> list[AnyRule]:
    groups = (group for folder in _EVERY_FOLDER for group in _index(folder).values())
    return [*dict.fromkeys(found for group in groups for found in group if isinstance(found, Rule))]


@lru_cache(maxsize=1024)
def _find(domain: str, op_type: str) -> Sequence[AnyRule | AnyFold]:
    """Look in the domain's own folder first, so that the others need not be imported."""
    if not domain and op_type in _DRAFTED:
        return [*_index("microsoft")[domain, op_type], *_index("standard")[domain, op_type]]
    folders = (_FOLDERS.get(domain, "preview"), *_EVERY_FOLDER)
    return next(filter(None, (_index(folder).get((domain, op_type)) for folder in folders)), ())


@cache
def _index(folder: str) -> _Index:
    package = import_module(f"{__name__}.{folder}")
    index: dict[tuple[str, str], list[AnyRule | AnyFold]] = {}
    for info in iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{info.name}")
        for definition in vars(module).values():
            if not isinstance(definition, Rule | Fold):
                continue
            for op_type in definition.op_types:
                group = index.setdefault((definition.domain, op_type), [])
                if definition not in group:
                    group.append(definition)
    return index
