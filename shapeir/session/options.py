"""The options of a check. Each is a keyword in Python and a flag on the command line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from shapeir import triton as triton_pass
from shapeir.analysis.layout.engines import Engine
from shapeir.analysis.shapes import Sizes
from shapeir.errors import OptionError
from shapeir.files.names import checked_path
from shapeir.pipeline import Pipeline, Registry
from shapeir.pipeline.passes import Names, names_of
from shapeir.pipeline.plugins import Plugin
from shapeir.session.baseline import Baseline
from shapeir.session.paths import PathLike
from shapeir.session.spellings import Dims, Shapes, Values, parse_bytes, parse_sizes
from shapeir.tensor import Layout
from shapeir.triton import TritonConfig
from shapeir.wording import suggestion
from shapeir_passes import (
    MODULES,
    Budget,
    InputContract,
    LayoutPadding,
    ShapeInference,
    TargetSupport,
    WeightValues,
)

BUILT_IN = (*MODULES, triton_pass)
"""The modules that hold shapeir's own passes."""


class Keywords(TypedDict, total=False):
    shape: Shapes
    dim: Dims
    value: Values
    batch: str | Iterable[str] | None
    mask: str | Iterable[str]
    causal: str | Iterable[str]
    state: str | Iterable[str]
    plugin: Plugin | Iterable[Plugin]
    passes: Names
    skip: Names
    options: Mapping[str, Mapping[str, Any]]
    layout: str | Layout | None
    engine: str | Engine | None
    budget: str | int | None
    target: str | Iterable[str]
    select: str | Iterable[str]
    ignore: str | Iterable[str]
    fail_on: str
    strict: bool
    weights: bool
    triton: PathLike | None
    baseline: PathLike | None
    config: PathLike | None


@dataclass(frozen=True)
class Options:
    shape: Shapes = ()
    dim: Dims = ()
    value: Values = ()
    batch: str | Iterable[str] | None = ()
    plugin: Plugin | Iterable[Plugin] = ()
    passes: Names = ()
    skip: Names = ()
    options: Mapping[str, Mapping[str, Any]] | None = None  # those of each pass, by its name
    layout: str | Layout | None = None
    engine: str | Engine | None = None
    budget: str | int | None = None
    target: str | Iterable[str] = ()
    select: str | Iterable[str] = ()
    ignore: str | Iterable[str] = ()
    fail_on: str = "error"
    strict: bool = False
    baseline: PathLike | Baseline | None = None
    weights: bool = False
    triton: PathLike | None = None
    mask: str | Iterable[str] = ()  # only `verify` reads these three
    causal: str | Iterable[str] = ()
    state: str | Iterable[str] = ()

    @classmethod
    def of(cls, keywords: Keywords) -> Options:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - {*known}:
            raise TypeError(f"there is no option '{name}': {suggestion(name, known)}")
        return cls(**keywords)  # type: ignore[misc]  # `Settings` has taken `config` out

    def sizes(self) -> Sizes:
        sizes = parse_sizes(self.shape, self.dim, self.value)
        return replace(sizes, batch=_batch(self.batch), weights=self.weights)

    def manager(self) -> Pipeline:
        """Return the passes that these options ask for, each with its own options set."""
        registry = Registry(BUILT_IN, self.plugin)
        settings: dict[str, dict[str, Any]] = {
            ShapeInference.name: {"sizes": self.sizes()},
            LayoutPadding.name: {"layout": self.layout, "engine": self.engine},
            Budget.name: {"limit": None if self.budget is None else parse_bytes(self.budget)},
        }
        if targets := (self.target,) if isinstance(self.target, str) else tuple(self.target):
            settings[TargetSupport.name] = {"targets": targets}
        if self.triton is not None:
            path = checked_path(self.triton, "the Triton config").absolute()
            settings[TritonConfig.name] = {"path": str(path)}
        for name, values in settings.items():
            registry.passes[name] = replace(registry.passes[name], **values)
        registry.configure(self.options or {})
        passes = self.passes if self.budget is None else self.with_passes(Budget.name).passes
        implied: dict[str, object] = {
            TargetSupport.name: targets,
            InputContract.name: self.shape or self.dim,
        }
        implied[WeightValues.name] = self.weights
        implied[TritonConfig.name] = self.triton
        return Pipeline.choosing(registry, passes, self.skip, filter(implied.get, implied))

    def naming_config(self) -> AbstractContextManager[None]:
        """Return a context in which the refusal of a value names the config that gave it."""
        return nullcontext()

    def with_passes(self, *names: str) -> Options:
        """Return these options with some passes that are off by default switched on."""
        return replace(self, passes=(*names_of(self.passes), *names))


def _batch(given: str | Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    texts = (*given,) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise OptionError("the batch is the name of a dim, or an input and its axis like 'x:0'")
    return texts
