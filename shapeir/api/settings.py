"""The options for each model: the config's, then its overrides', then those given directly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, cast

from shapeir.api.config import Config, Layer
from shapeir.api.gate import code_names
from shapeir.api.options import Keywords, Options
from shapeir.api.spellings import by_name


@dataclass(frozen=True)
class Settings:
    config: Config | None
    given: Layer

    @classmethod
    def of(cls, keywords: Keywords) -> Settings:
        """Take the keywords of a Python call, which reads a config only if one is named."""
        # An iterator would be used up by the first model, and the rest checked without it.
        given = {k: [*v] if isinstance(v, Iterator) else v for k, v in keywords.items()}
        path = keywords.get("config")
        given.pop("config", None)
        return cls(None if path is None else Config.read(Path(path)), given)

    def options(self, model: Path | None) -> Options:
        layers = [*(self.config.layers(model) if self.config else ()), self.given]
        return Options.of(cast(Keywords, reduce(_over, layers)))


def plugins_in(given: Any) -> list[Any]:
    """Return the plugins of an option that holds one or several."""
    return [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _over(below: Layer, above: Layer) -> Layer:
    merged = {**below, **above}
    for name in (name for name in above if name in below):
        merged[name] = _merged(name, below[name], above[name])
    if "select" in above and "ignore" in below and "ignore" not in above:
        wanted = code_names(above["select"])
        merged["ignore"] = [code for code in code_names(below["ignore"]) if code not in wanted]
    return merged


def _merged(option: str, below: Any, above: Any) -> Any:
    if option in ("shape", "dim", "value"):
        return by_name(option, below) | by_name(option, above)
    if option == "options" and isinstance(above, Mapping):
        return {name: {**below.get(name, {}), **above.get(name, {})} for name in (*below, *above)}
    if option == "plugin":
        return [*plugins_in(below), *plugins_in(above)]
    return above
