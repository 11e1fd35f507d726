"""The options of a check. Each is a keyword in Python and a flag on the command line."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from shapeir.api.spellings import Dims, Shapes, Values, parse_sizes
from shapeir.errors import OptionError
from shapeir.pipeline import Pass, PassManager, Registry
from shapeir.pipeline.registry import Plugin
from shapeir.tensor import Layout
from shapeir.wording import suggestion


class Keywords(TypedDict, total=False):
    shape: Shapes
    dim: Dims
    value: Values
    plugin: Plugin | Iterable[Plugin]
    layout: str | Layout | None


@dataclass(frozen=True)
class Options:
    shape: Shapes = ()
    dim: Dims = ()
    value: Values = ()
    plugin: Plugin | Iterable[Plugin] = ()
    layout: str | Layout | None = None

    @classmethod
    def of(cls, keywords: Keywords) -> Options:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - {*known}:
            raise TypeError(f"there is no option '{name}': {suggestion(name, known)}")
        return cls(**keywords)

    def manager(self) -> PassManager:
        """Return the passes that these options ask for, each with its own options set."""
        is_one = isinstance(self.plugin, str) or not isinstance(self.plugin, Iterable)
        registry = Registry([self.plugin] if is_one else self.plugin)  # type: ignore[arg-type,list-item]
        settings: dict[str, dict[str, Any]] = {
            "shape-inference": {"sizes": parse_sizes(self.shape, self.dim, self.value)},
            "layout-padding": {"layout": self._layout()},
        }
        passes: list[Pass[Any]] = [
            replace(each, **settings.get(name, {}))
            for name, each in registry.passes.items()
            if each.by_default
        ]
        return PassManager(passes, registry)

    def _layout(self) -> Layout:
        if not isinstance(self.layout, str):
            return self.layout or Layout.NDARRAY
        known = {name: each for name, each in vars(Layout).items() if isinstance(each, Layout)}
        if self.layout.upper() not in known:
            raise OptionError(
                f"there is no layout '{self.layout}': {suggestion(self.layout, known)}"
            )
        return known[self.layout.upper()]
