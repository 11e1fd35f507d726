"""Element types, numbered as in ONNX."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property


class DType(IntEnum):
    """An element type. `UNDEFINED` stands for one that is not known."""

    bits: int
    """The size of one element, or 0 where it has no fixed size."""

    def __new__(cls, number: int, bits: int = 0) -> DType:
        member = int.__new__(cls, number)
        member._value_, member.bits = number, bits
        return member

    UNDEFINED = 0, 0
    FLOAT = 1, 32
    UINT8 = 2, 8
    INT8 = 3, 8
    UINT16 = 4, 16
    INT16 = 5, 16
    INT32 = 6, 32
    INT64 = 7, 64
    STRING = 8, 0
    BOOL = 9, 8
    FLOAT16 = 10, 16
    DOUBLE = 11, 64
    UINT32 = 12, 32
    UINT64 = 13, 64
    COMPLEX64 = 14, 64
    COMPLEX128 = 15, 128
    BFLOAT16 = 16, 16
    FLOAT8E4M3FN = 17, 8
    FLOAT8E4M3FNUZ = 18, 8
    FLOAT8E5M2 = 19, 8
    FLOAT8E5M2FNUZ = 20, 8
    UINT4 = 21, 4
    INT4 = 22, 4
    FLOAT4E2M1 = 23, 4
    FLOAT8E8M0 = 24, 8
    UINT2 = 25, 2
    INT2 = 26, 2
    FLOAT6E2M3 = 27, 6
    FLOAT6E3M2 = 28, 6

    @classmethod
    def of(cls, number: int) -> DType:
        """Return the type with that ONNX number, or `UNDEFINED` if there is none."""
        return _BY_NUMBER.get(number) or DType.UNDEFINED

    @classmethod
    def parse(cls, name: str) -> DType:
        """Return the type called `name` in ONNX or in numpy, such as `float` or `float32`."""
        if name.lower() not in _BY_NAME:
            raise ValueError(f"'{name}' is not an element type")
        return _BY_NAME[name.lower()]

    def __str__(self) -> str:
        return _NUMPY_NAMES.get(self) or self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @cached_property
    def is_integer(self) -> bool:
        return "INT" in self.name

    @cached_property
    def is_float(self) -> bool:
        return "FLOAT" in self.name or self is DType.DOUBLE

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type, or of bool."""
        if self is DType.BOOL:
            return 0, 1
        half = 1 << self.bits - 1
        return (0, 2 * half - 1) if self.name.startswith("U") else (-half, half - 1)


_NUMPY_NAMES = {DType.FLOAT: "float32", DType.DOUBLE: "float64"}
_BY_NUMBER = {int(dtype): dtype for dtype in DType}
_BY_NAME = {name: dtype for dtype in DType for name in (dtype.name.lower(), str(dtype))}
