"""Types as a model declares them."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count

import onnx

from shapeir.dims import Dim, symbol
from shapeir.errors import UnreadableModelError
from shapeir.graph.attributes import text
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES

MAX_RANK = 64
_PLACEHOLDERS = frozenset({"", "?", "None", "-1"})

Dimension = onnx.TensorShapeProto.Dimension


def stated_size(dim: Dimension) -> int | str | None:
    """Return the number or the name that `dim` states, or None if it leaves the size open."""
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in _PLACEHOLDERS else text(dim.dim_param)


def read_type(kind: onnx.TypeProto, dim_of: Callable[[int, int | str | None], Dim]) -> Type:
    """Return a declared type. `dim_of` turns an axis and its `stated_size` into a dim."""
    match kind.WhichOneof("value"):
        case "sequence_type":
            return SequenceType(fixed_type(kind.sequence_type.elem_type))
        case "map_type":
            return MapType(DType.of(kind.map_type.key_type), fixed_type(kind.map_type.value_type))
        case "optional_type":
            return OptionalType(read_type(kind.optional_type.elem_type, dim_of))
    tensor = kind.sparse_tensor_type if kind.HasField("sparse_tensor_type") else kind.tensor_type
    if not tensor.HasField("shape"):
        return TensorShape(None, DType.of(tensor.elem_type))
    dims = [dim_of(axis, stated_size(dim)) for axis, dim in enumerate(tensor.shape.dim)]
    return TensorShape(dims, DType.of(tensor.elem_type))


def lacks_element_type(kind: onnx.TypeProto) -> bool:
    """Return whether a type is that of a tensor, or holds tensors, of an undefined dtype."""
    match kind.WhichOneof("value"):
        case "tensor_type":
            return not kind.tensor_type.elem_type
        case "sequence_type":
            return lacks_element_type(kind.sequence_type.elem_type)
        case "optional_type":
            return lacks_element_type(kind.optional_type.elem_type)
        case "map_type":
            return lacks_element_type(kind.map_type.value_type)
    return False


def fixed_type(kind: onnx.TypeProto) -> Type:
    """Return a declared type in which each dim that is no number is `VARIES`."""
    return read_type(kind, lambda _, size: size if isinstance(size, int) else VARIES)


def identifier(name: str) -> str:
    """Return `name` made fit to stand in a formula without parentheses."""
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return plain if plain[:1].isalpha() else f"input_{plain}".rstrip("_")


class Names:
    """Hands out names for symbols, none of which is `taken`."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self._counters: dict[str, Iterator[int]] = {}

    def claim(self, wanted: str) -> str:
        """Return `wanted`, with a number after it if that is taken."""
        if wanted in self.taken:
            return self.numbered(wanted)
        self.taken.add(wanted)
        return wanted

    def numbered(self, stem: str) -> str:
        numbers = self._counters.setdefault(stem, count())
        name = next(name for n in numbers if (name := f"{stem}_{n}") not in self.taken)
        self.taken.add(name)
        return name


def input_types(inputs: list[onnx.ValueInfoProto]) -> Iterator[Type]:
    """Yield the type of each graph input. An anonymous dim gets a name such as `x_dim0`."""
    names = Names(
        text(dim.dim_param) for value in inputs for dim in value.type.tensor_type.shape.dim
    )
    for value in inputs:
        if len(value.type.tensor_type.shape.dim) > MAX_RANK:
            raise UnreadableModelError(
                f"input '{text(value.name)}' has a rank above the limit of {MAX_RANK}"
            )

        def dim_of(axis: int, size: int | str | None, name: str = value.name) -> Dim:
            if isinstance(size, int):
                return size
            return symbol(size or names.claim(f"{identifier(text(name))}_dim{axis}"))

        yield read_type(value.type, dim_of)
