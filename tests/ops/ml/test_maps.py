import pytest

from shapeir.tensor import describe
from tests.notation import check, model, shape
from tests.oracle import run


def graph(inputs, call):
    return model(f"g ({inputs} x) => (y) {{ y = ai.onnx.ml.{call}(x) }}", ml=3)


def test_zip_map_gives_a_map_for_each_row():
    report = check(graph("float[n,2]", 'ZipMap<classlabels_strings=["a", "b"]>'))
    found = report.graph.type_of("y")
    assert describe(found).startswith("sequence of map from string to float32")
    assert str(found.length) == "n"


@pytest.mark.parametrize(
    ("inputs", "call", "feed"),
    [
        ("map(string, float)", 'DictVectorizer<string_vocabulary=["a", "b", "c"]>', {"a": 1.0}),
        ("map(int64, float)", "DictVectorizer<int64_vocabulary=[1, 2]>", {1: 1.0}),
        (
            "map(int64, float)",
            'CastMap<map_form="SPARSE", max_map=4, cast_to="TO_INT64">',
            {1: 1.0},
        ),
    ],
)
def test_a_map_becomes_one_row(inputs, call, feed):
    proto = graph(inputs, call)
    found, actual = check(proto).graph.type_of("y"), run(proto, {"x": feed})["y"]
    assert (found.dims, str(found.dtype)) == (actual.shape, actual.dtype.name)


def test_a_dense_map_has_as_many_columns_as_entries():
    assert shape(graph("map(int64, float)", "CastMap")).startswith("[1, ")


def test_a_vocabulary_must_suit_the_keys():
    proto = graph("map(string, float)", "DictVectorizer<int64_vocabulary=[1, 2]>")
    assert isinstance(run(proto, {"x": {"a": 1.0}}), Exception)
    assert not check(proto).ok
