"""The options for each model: the config's, then its overrides', then those given directly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from shapeir.errors import OptionError
from shapeir.pipeline.plugins import any_installed
from shapeir.session.baseline import Baseline
from shapeir.session.config import EXTEND_TARGET, Config, Layer, Override
from shapeir.session.configured import ConfiguredOptions, naming_config
from shapeir.session.gate import code_names
from shapeir.session.options import Keywords, Options
from shapeir.session.paths import any_file_matches
from shapeir.session.spellings import by_name, texts_of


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
        return cls(None if path is None else Config.read(path), given)

    def options(self, model: Path | None) -> Options:
        if self.config is None:
            return Options.of(cast(Keywords, self.given))
        path, layers = self.config.path, self.config.layers(model)
        own = [value for layer in layers for value in layer.values()]
        given = [value for name, value in self.given.items() if name != "plugin"]  # must pickle
        with naming_config(path, own, given):
            configured: Layer = {}
            for layer in layers:
                configured = _extended(_over(configured, layer))
            options = Options.of(cast(Keywords, _over(configured, self.given)))
        return ConfiguredOptions(**vars(options), config=path, configured=own, given=given)

    @property
    def has_plugins(self) -> bool:
        """Whether a plugin may be loaded for some model."""
        layers = [self.given]
        if self.config:
            layers += self.config.options, *(entry.options for entry in self.config.overrides)
        return any(layer.get("plugin") for layer in layers) or any_installed()

    def files(self, options: Options) -> dict[Path, str]:
        """Return the configs and the baseline that go with `options`, each with what it is."""
        files = {self.config.path: "the config"} if self.config else {}
        if baseline := options.baseline:
            path = baseline.path if isinstance(baseline, Baseline) else Path(baseline)
            files[path.absolute()] = "the baseline"
        if options.triton:
            files[Path(options.triton).absolute()] = "the Triton config"
        return files

    def idle_overrides(self, models: Sequence[Path]) -> list[Override]:
        """Return the overrides that cover none of `models`."""
        if (config := self.config) is None:
            return []
        return [
            override
            for override in config.overrides
            if not any(config.covers(override, model) for model in models)
        ]

    def refuse_misspelt_overrides(self, models: Sequence[Path]) -> None:
        """Under `strict`, refuse a pattern that covers no file, in this run or outside it.

        The models that it was meant for would be checked without its settings, and might pass.
        """
        if (config := self.config) is None or not config.overrides:
            return
        is_strict = any(self.options(model).strict for model in (*models,) or (None,))
        for override in config.overrides:
            if not (is_strict or self.given.get("strict", override.options.get("strict"))):
                continue
            for pattern in override.patterns:
                alone = replace(override, patterns=[pattern])
                is_used = any(config.covers(alone, model) for model in models)
                if not (is_used or any_file_matches(pattern, config.path.parent)):
                    raise OptionError(
                        f"{config.path}: the override for {pattern} matches no model, "
                        "which a strict check does not allow; correct the pattern or remove it"
                    )

    def options_for_one(self, model: Path | None) -> Options:
        """Return the options of a run that checks only `model`."""
        self.refuse_misspelt_overrides([model] if model else [])
        return self.options(model)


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


def _extended(layer: Layer) -> Layer:
    """Return a layer with its `extend-target` added to its `target`."""
    settings = dict(layer)
    if added := settings.pop(EXTEND_TARGET, None):
        settings["target"] = [*texts_of(settings.get("target", ())), *texts_of(added)]
    return settings


def _merged(option: str, below: Any, above: Any) -> Any:
    if option in ("shape", "dim", "value"):
        return by_name(option, below) | by_name(option, above)
    if option == "options" and isinstance(above, Mapping):
        return {name: {**below.get(name, {}), **above.get(name, {})} for name in (*below, *above)}
    if option == "plugin":
        return [*plugins_in(below), *plugins_in(above)]
    return above
