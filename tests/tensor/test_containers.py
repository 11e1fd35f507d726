from shapeir.dims import symbol
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, describe
from shapeir.tensor.containers import innermost, map_dims

ROW = TensorShape([symbol("n")], DType.INT64)


def test_nested_types_in_words():
    kind = OptionalType(SequenceType(MapType(DType.STRING, ROW)))
    assert describe(kind) == "optional sequence of map from string to int64 [n]"
    assert innermost(kind) is ROW


def test_a_change_reaches_every_dim():
    doubled = ROW.with_dims(2 * ROW[0])
    found = map_dims(SequenceType(ROW, 1, (ROW,)), lambda dim: 2 * dim)
    assert found == SequenceType(doubled, 2, (doubled,))
