"""Operators that draw random numbers."""

from collections.abc import Sequence

from shapeir.dims import ge
from shapeir.inference import Op, Trait, rule
from shapeir.ops.ranges import selections
from shapeir.ops.standard.quantization import dtype_named
from shapeir.ops.windows import per_axis
from shapeir.tensor import DType, TensorShape


@rule(
    "RandomNormal", "RandomUniform", traits=Trait.RANDOM, axes="-> _...", ranges=selections.random
)
def random(op: Op, *, shape: Sequence[int], dtype: int) -> TensorShape:
    return TensorShape(per_axis(op, "shape", len(shape), 0), dtype_named(op, "dtype", dtype))


@rule(
    "RandomNormalLike",
    "RandomUniformLike",
    traits=Trait.RANDOM,
    axes="- -> _...",
    ranges=selections.random,
)
def random_like(op: Op, x: TensorShape, *, dtype: int | None = None) -> TensorShape:
    return x if dtype is None else x.with_dtype(dtype_named(op, "dtype", dtype))


bernoulli = rule(
    "Bernoulli", traits=Trait.RANDOM | Trait.ELEMENTWISE, ranges=selections.zero_to_one
)(random_like)


@rule("Multinomial", traits=Trait.RANDOM, axes="n _ -> n _", ranges=selections.multinomial)
def multinomial(op: Op, x: TensorShape, *, sample_size: int, dtype: int) -> TensorShape:
    op.require_choice("dtype", dtype, (DType.INT32.value, DType.INT64.value))
    op.require_at_least(1, sample_size=sample_size)
    batch, classes = op.ranked(x, 2)
    op.require(ge(classes, 1), "one or more classes", classes, affects_dims=False)
    return TensorShape([batch, sample_size], DType(dtype))
