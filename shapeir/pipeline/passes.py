"""What a pass is."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from shapeir.graph import Graph

if TYPE_CHECKING:
    from shapeir.pipeline.context import Context

Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Pass(ABC, Generic[Result]):
    """One step of a check: a frozen dataclass whose fields are its options.

    Its `name` is its flag, by default the class's name in the form `broadcast-inference`.
    """

    name: ClassVar[str]
    requires: ClassVar[Sequence[str]] = ("shape-inference",)
    preserves: ClassVar[Sequence[str]] = ()  # what stays valid if it changes the graph
    by_default: ClassVar[bool] = True  # whether it runs without being asked for

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", cls.__name__).strip("-").lower()

    @property
    def summary(self) -> str:
        """The first line of its docstring."""
        return (inspect.getdoc(type(self)) or "").partition("\n")[0]

    def applies(self, graph: Graph) -> bool:
        """Return whether there is anything for it to do. If not, it is left out."""
        return True

    @abstractmethod
    def run(self, context: Context) -> Result:
        """Do the work, and return what other passes may ask for."""
