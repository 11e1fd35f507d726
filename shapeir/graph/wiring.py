"""Changing what operators read. The editor and the fusions of engines both do it this way."""

from abc import ABC, abstractmethod
from collections.abc import Container, Hashable, Iterable
from typing import Any, Generic, Protocol, TypeVar


class _Operator(Protocol):
    inputs: list[Any]


_T = TypeVar("_T", bound=Hashable)
_O = TypeVar("_O", bound=_Operator)


class Wiring(ABC, Generic[_T, _O]):
    """Keeps the inputs of operators and the readers of tensors in step."""

    @abstractmethod
    def readers(self, tensor: _T) -> dict[_O, None]:
        """Return the operators that read a tensor now, as an ordered set that may be changed."""

    def set_inputs(self, operator: _O, inputs: list[_T], /) -> None:
        """Give an operator new inputs. It keeps its place among the readers of those that stay."""
        before, after = {*operator.inputs}, {*inputs}
        for tensor in before - after:
            self.readers(tensor).pop(operator, None)
        for tensor in after - before:
            self.readers(tensor)[operator] = None
        operator.inputs = inputs

    def redirect(self, old: _T, new: _T, readers: Iterable[_O], spared: Container[_O] = ()) -> None:
        """Make `readers` read `new` in place of `old`, except those that are `spared`."""
        for reader in [*readers] if old != new else ():
            if reader not in spared:
                self.set_inputs(reader, [new if x == old else x for x in reader.inputs])
