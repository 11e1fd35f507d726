"""Operators that prepare features: scaling, encoding, selecting and joining."""

from collections.abc import Sequence

import onnx

from shapeir.dims import Dim, eq, ge, total
from shapeir.findings.operators import DIM_MISMATCH, INDEX_RANGE, WRONG_ARITY
from shapeir.inference import Op, Trait, rule
from shapeir.ops.ml.tables import DOMAIN, Column, column, length, require_lengths, rows_and_features
from shapeir.ops.ranges import selections
from shapeir.ops.standard.indexing import require_indices
from shapeir.tensor import DType, MapType, SequenceType, TensorShape, Type, describe

_CASTS = {"TO_FLOAT": DType.FLOAT, "TO_STRING": DType.STRING, "TO_INT64": DType.INT64}


@rule("Binarizer", domain=DOMAIN, traits=Trait.ELEMENTWISE, ranges=selections.zero_to_one)
def binarizer(op: Op, x: TensorShape) -> TensorShape:
    return x


@rule("Normalizer", domain=DOMAIN, axes="... ~f -> ... ~f")
def normalizer(op: Op, x: TensorShape, *, norm: str) -> TensorShape:
    op.require_choice("norm", norm, ("MAX", "L1", "L2"))
    op.require_rank(x, 1, 2)
    return x


def _per_feature_axes(op: Op, x: TensorShape) -> str:
    """Return the axes of an operator that has one number for all features, or one per feature."""
    names = ("scale", "imputed_value_floats", "imputed_value_int64s")
    if max(length(op, name) for name in names) == 1:
        return "... -> ..."
    return "~f -> ~f" if x.rank == 1 else "n ~f... -> n ~f..."


@rule("Scaler", domain=DOMAIN, axes=_per_feature_axes)
def scaler(op: Op, x: TensorShape, *, scale: Sequence[float] = ()) -> TensorShape:
    if not require_lengths(op, "scale", "offset"):
        op.fail("a 'scale' that is not empty", blame="scale")
    op.require_rank(x, at_least=1)
    if len(scale) > 1 and x.has_rank:
        need = "one scale or one for each feature, but has {} for {}"
        features = x[min(1, x.rank - 1)]
        op.require(eq(features, len(scale)), need, len(scale), features, code=DIM_MISMATCH)
    return x


@rule("Imputer", domain=DOMAIN, axes=_per_feature_axes)
def imputer(op: Op, x: TensorShape) -> TensorShape:
    """onnxruntime fills with the first value where there is not one for each feature."""
    values = column(op, "imputed_value_floats", "imputed_value_int64s")
    if x.dtype and x.dtype.is_float != values.dtype.is_float:
        op.fail(f"imputed values for an input of {x.dtype}, but has {values.dtype}")
    op.require_rank(x, at_least=1)
    return x


def _extractor_axes(op: Op, x: TensorShape, indices: TensorShape) -> str | None:
    long_axes = [axis for axis, size in enumerate(indices) if size != 1] or [0]
    if len(long_axes) > 1:  # they are merged into one
        return None
    picks = " ".join("k" if axis in long_axes else "_" for axis in range(indices.rank))
    return f"f@1, {picks} -> _ k" if x.rank == 1 else f"... f@1, {picks} -> ... k"


@rule("ArrayFeatureExtractor", domain=DOMAIN, traits=Trait.COPIES, axes=_extractor_axes)
def array_feature_extractor(op: Op, x: TensorShape, indices: TensorShape) -> TensorShape:
    op.require_rank(x, at_least=1)
    count = indices.elements() if indices.has_rank else op.unknown()
    op.require(ge(count, 1), "at least one index")
    value = op.value("indices")
    span = value.span if value else None
    require_indices(op, span, count, x[-1])
    if span and span.attained and isinstance(span.low, int):
        op.require(
            span.low >= 0, "indices of 0 or more", span.low, code=INDEX_RANGE, affects_dims=False
        )
    return x.with_dims(*(x[:-1] or (1,)), count)


def _vectorizer_axes(op: Op, *operands: TensorShape | None) -> str:
    return ", ".join("n _..." if x and x.rank > 1 else "*" for x in operands) + " -> n _"


@rule("FeatureVectorizer", domain=DOMAIN, axes=_vectorizer_axes)
def feature_vectorizer(
    op: Op, *operands: TensorShape | None, inputdimensions: Sequence[int] = ()
) -> TensorShape:
    """Each input is cut or padded to its width."""
    inputs = [x for x in operands if x]
    if len(inputs) != len(inputdimensions):
        need = "one of 'inputdimensions' for each input, but has {} for {}"
        op.fail(need, len(inputdimensions), len(inputs), code=WRONG_ARITY)
    if min(inputdimensions) < 0:
        op.fail("'inputdimensions' of 0 or more", min(inputdimensions), blame="inputdimensions")
    rows = [rows_and_features(op, x, any_rank=True)[0] for x in inputs]
    for other in rows[1:]:
        op.require_equal(rows[0], other, "numbers of rows")
    return TensorShape((rows[0], total(inputdimensions)))


@rule("OneHotEncoder", domain=DOMAIN, axes="... -> ... _", ranges=selections.zero_to_one)
def one_hot_encoder(op: Op, x: TensorShape) -> TensorShape:
    return x.with_dims(*x, column(op, "cats_int64s", "cats_strings").length)


@rule("CategoryMapper", domain=DOMAIN, traits=Trait.ELEMENTWISE)
def category_mapper(op: Op, x: TensorShape) -> TensorShape:
    if not (op.has("cats_strings") and op.has("cats_int64s")):
        op.fail("both 'cats_strings' and 'cats_int64s'", blame=("cats_strings", "cats_int64s"))
    require_lengths(op, "cats_strings", "cats_int64s")
    return _swapped(x)


@rule("LabelEncoder", domain=DOMAIN, until=1, traits=Trait.ELEMENTWISE)
def class_encoder(op: Op, x: TensorShape) -> TensorShape:
    if not op.has("classes_strings"):
        op.fail("the attribute 'classes_strings'")
    return _swapped(x)


def _swapped(x: TensorShape) -> TensorShape:
    other = {DType.STRING: DType.INT64, DType.INT64: DType.STRING}
    return x.with_dtype(other.get(x.dtype, DType.UNDEFINED))


@rule("LabelEncoder", domain=DOMAIN, since=2, traits=Trait.ELEMENTWISE)
def label_encoder(
    op: Op, x: TensorShape, *, default_tensor: onnx.TensorProto | None = None
) -> TensorShape:
    keys, values = (_side(op, side) for side in ("keys", "values"))
    op.require_dtype(x, keys.dtype)
    if keys.length != values.length:
        op.fail("as many keys as values", keys.length, values.length)
    if default_tensor is not None and Column.of(default_tensor) != Column(values.dtype, 1):
        op.fail(f"a 'default_tensor' of one {values.dtype}", blame="default_tensor")
    return x.with_dtype(values.dtype)


def _side(op: Op, side: str) -> Column:
    kinds = ("strings", "int64s", "floats", "tensor")[: 4 if op.opset >= 4 else 3]
    return column(op, *(f"{side}_{kind}" for kind in kinds), may_be_empty=True)


@rule("ZipMap", domain=DOMAIN)
def zip_map(op: Op, x: TensorShape) -> SequenceType:
    labels = column(op, "classlabels_int64s", "classlabels_strings")
    rows, scores = rows_and_features(op, x)
    op.require_equal(scores, labels.length, "numbers of scores and labels")
    return SequenceType(MapType(labels.dtype, TensorShape(())), rows)


@rule("DictVectorizer", domain=DOMAIN, containers=True)
def dict_vectorizer(op: Op, x: Type) -> TensorShape:
    words = column(op, "int64_vocabulary", "string_vocabulary")
    if not isinstance(x, MapType) or not isinstance(x.value, TensorShape):
        return TensorShape((1, words.length), DType.UNDEFINED)
    if x.key is not words.dtype:
        op.fail(f"a vocabulary that suits a {describe(x)}, but has one of {words.dtype}")
    return x.value.with_dims(1, words.length)


@rule("CastMap", domain=DOMAIN, containers=True)
def cast_map(op: Op, x: Type, *, cast_to: str, map_form: str, max_map: int) -> TensorShape:
    op.require_choice("cast_to", cast_to, _CASTS)
    op.require_choice("map_form", map_form, ("DENSE", "SPARSE"))
    if map_form == "SPARSE":
        op.require_at_least(1, max_map=max_map)
    width: Dim = max_map if map_form == "SPARSE" else op.fresh()
    return TensorShape((1, width), _CASTS[cast_to])
