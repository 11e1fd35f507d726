"""What a pass is."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar, overload

from shapeir.analysis.manager import Analyses
from shapeir.findings import Finding
from shapeir.graph import Graph

if TYPE_CHECKING:
    from shapeir.pipeline.context import Context

INFERENCE = "shape-inference"
"""The name under which some pass must publish shapes. Other passes require it by default."""

Result = TypeVar("Result", covariant=True)
Names: TypeAlias = "str | type[Pass[Any]] | Iterable[str | type[Pass[Any]]]"

_R = TypeVar("_R")


class Pass(ABC, Generic[Result]):
    """One step of a check: a dataclass whose fields are its options.

    Its `name` is its flag, by default the class's name in the form `broadcast-inference`.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    name: ClassVar[str]
    requires: ClassVar[Names] = (INFERENCE,)
    preserves: ClassVar[Names] = ()  # what stays valid if it changes the graph
    by_default: ClassVar[bool] = True  # whether it runs without being asked for

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_+", "-", cls.__name__).strip("-").lower()
        if not (isinstance(cls.name, str) and re.fullmatch(r"[^\s,]+", cls.name)):
            raise ValueError(f"{cls.name!r} is no name for a pass: write it like 'max-rank'")
        cls.requires, cls.preserves = names_of(cls.requires), names_of(cls.preserves)

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        if "__dataclass_fields__" not in vars(cls):  # the decorator was left out
            inherited = getattr(cls, "__dataclass_params__", None)
            is_frozen = bool(inherited and inherited.frozen)
            dataclass(frozen=is_frozen, eq="__init__" not in vars(cls))(cls)
        return super().__new__(cls)

    @property
    def summary(self) -> str:
        """The first line of its docstring."""
        text = inspect.cleandoc(type(self).__doc__ or "")
        is_generated = text.startswith(f"{type(self).__name__}(")  # by `dataclass`
        return "" if is_generated else text.partition("\n")[0]

    def applies(self, graph: Graph) -> bool:
        """Return whether there is anything for it to do. If not, it is left out."""
        return True

    def left_unchecked(self, analyses: Analyses, has_run: bool) -> Iterable[Finding]:
        """Return what the user asked of it and it could not check, for a model with no error shown.

        Such a model would otherwise seem to pass. Every known pass is asked, also one that is off.
        """
        return ()

    @abstractmethod
    def run(self, context: Context) -> Result:
        """Do the work, and return what other passes may ask for."""


def name_of(source: type[Pass[Any]] | str) -> str:
    return source if isinstance(source, str) else source.name


def names_of(passes: Names | Pass[Any]) -> tuple[str, ...]:
    """Return the names of passes, which may be one or many, and names or classes."""
    if isinstance(passes, str):
        return tuple(passes.replace(",", " ").split())
    if isinstance(passes, Pass) or (isinstance(passes, type) and issubclass(passes, Pass)):
        return (passes.name,)
    if not isinstance(passes, Iterable):
        raise TypeError(f"a pass is given by its name or its class, not by {passes!r}")
    return tuple(name for given in passes for name in names_of(given))


@overload
def as_pass(function: Callable[..., _R], /) -> type[Pass[_R]]: ...
@overload
def as_pass(
    *, name: str = "", requires: Names = INFERENCE, preserves: Names = (), by_default: bool = True
) -> Callable[[Callable[..., _R]], type[Pass[_R]]]: ...
def as_pass(
    function: Callable[..., _R] | None = None,
    /,
    *,
    name: str = "",
    requires: Names = INFERENCE,
    preserves: Names = (),
    by_default: bool = True,
) -> Any:
    """Make a pass of a function. It takes a `Context`, and any other parameter is an option."""
    declared = {"requires": requires, "preserves": preserves, "by_default": by_default}
    if name:
        declared["name"] = name
    if function is None:
        return lambda function: _pass_of(function, declared)
    return _pass_of(function, declared)


def _pass_of(function: Callable[..., _R], declared: dict[str, Any]) -> type[Pass[_R]]:
    parameters = [*inspect.signature(function).parameters.values()] if callable(function) else []
    if not parameters:
        raise TypeError("@as_pass goes on a function that takes a context, and names its keywords")
    _, *options = parameters

    def run(self: Pass[_R], context: Context) -> _R:
        return function(context, **{option.name: getattr(self, option.name) for option in options})

    made = make_dataclass(
        function.__name__,
        [(option.name, option.annotation, _field_of(option)) for option in options],
        bases=(Pass,),
        namespace={**declared, "run": run, "__doc__": function.__doc__},
        frozen=True,
        kw_only=True,
    )
    made.__module__ = function.__module__
    return made


def _field_of(option: inspect.Parameter) -> Any:
    if option.default is option.empty:
        return field()
    is_mutable = type(option.default).__hash__ is None
    return field(default_factory=option.default.copy) if is_mutable else option.default
