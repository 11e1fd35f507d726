import numpy as np
import pytest

import shapeir
from shapeir import DType, ShapeirError, TensorShape
from shapeir.plugin import Origin, rule
from tests.notation import model

GATHERED = """g (float[N,6] x) => (float[?] y) <int64[1] i = {%d}> {
    s = Shape(x)
    n = Gather(s, i)
    y = ConstantOfShape(n)
}"""
DOUBLED = """<ir_version: 10, opset_import: ["": 18, "acme": 1]>
g (float[N,6] x) => (float[?,?] y) { s = Shape(x) d = acme.Double(s) y = ConstantOfShape(d) }"""


def gather(dims=None, **options):
    @rule("Gather", overrides=True, **options)
    def own(op, data, indices):
        return TensorShape(dims or indices.dims, DType.INT64)

    return own


def double(fold):
    return rule("Double", domain="acme", fold=fold)(lambda op, x: x)


def inferred(text, plugin):
    return shapeir.check(model(text), plugin=plugin).inference


@pytest.mark.parametrize("options", [{}, {"until": 1}])
def test_an_override_keeps_the_fold(options):
    assert str(inferred(GATHERED % 0, gather(**options)).final_type("y")) == "[N]"


@pytest.mark.parametrize(("index", "dims"), [(0, [2]), (7, [1])])
def test_an_override_that_disagrees_with_the_replaced_rule_folds_nothing(index, dims):
    inference = inferred(GATHERED % index, gather(dims))
    assert all(element.origin is Origin.DATA for element in inference.value("n").elements)
    assert not inference.errors


def test_an_override_may_have_its_own_fold():
    own = gather(fold=lambda op, data, indices: np.array([5]))
    assert str(inferred(GATHERED % 0, own).final_type("y")) == "[5]"


def test_a_new_operator_may_have_a_fold():
    own = double(lambda op, x: x.elements and [2 * element for element in x.elements])
    assert str(inferred(DOUBLED, own).final_type("y")) == "[2*N, 12]"


@pytest.mark.parametrize("returned", [[1], [1.5, 2], "ab", 3])
def test_a_fold_that_does_not_fit_its_output_is_an_error(returned):
    with pytest.raises(ShapeirError, match="the rule for Double"):
        inferred(DOUBLED, double(lambda op, x: returned))
