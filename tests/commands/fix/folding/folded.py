"""Folding a model, and comparing real runs of it before and after."""

import numpy as np
import onnx

from shapeir.analysis.shapes import Sizes
from shapeir.analysis.shapes.result import sweep_shapes
from shapeir.commands.fix.folding import fold
from shapeir.dims.sets import IntegerSet
from shapeir.graph.loading import load
from shapeir.ops import rule_book
from tests import oracle


def folded(model, **pinned):
    """Return the folded model. The original must stay as it is, and a second run do nothing."""
    before, graph = model.SerializeToString(), load(model)
    sizes = Sizes(dims={dim: IntegerSet(size, size) for dim, size in pinned.items()})
    changes = fold(sweep_shapes(graph, rule_book(), sizes))
    assert model.SerializeToString() == before
    result = onnx.ModelProto.FromString(graph.file.proto.SerializeToString())
    assert bool(changes) == (result != model)
    again = load(result)
    assert fold(sweep_shapes(again, rule_book(), Sizes())) == []
    assert again.file.proto == result
    return result


def assert_same(expected, model, feeds):
    assert isinstance(expected, dict), expected
    got = oracle.run(model, feeds)
    assert isinstance(got, dict), got
    assert [*got] == [*expected]
    for name, array in expected.items():
        np.testing.assert_array_equal(got[name], array, name, strict=True)
