"""A case gives no answer away, and records what really ran."""

import numpy as np
from onnx import TensorProto

from benchmarks.cases import observed, with_named_dims, without_annotations
from benchmarks.generated import saved
from benchmarks.grading import Grade, Run, Seen, grade
from benchmarks.tools import TOOLS
from tests.notation import model

DOUBLED = """g (float[n, 3] x) => (int64[2, m] y) <float[k, 3] twice> {
    twice = Concat<axis = 0>(x, x)
    one = Constant<value_float = 1.0>()
    more = Add(twice, one)
    y = NonZero(more)
}"""


def feeds(*lengths):
    return [{"x": np.zeros((length, 3), np.float32)} for length in lengths]


def test_annotations_go_from_subgraphs_too():
    original = model("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <
            then_branch = t () => (float[2] a) <float[2] h> { h = Neg(x)  a = Neg(h) },
            else_branch = e () => (float[2] b) { b = Neg(x) }>
    }""")
    bare = without_annotations(original).graph
    for graph in (bare, *(each.g for each in bare.node[0].attribute)):
        assert not graph.value_info
        assert not graph.output[0].type.tensor_type.HasField("shape")
    assert bare.input == original.graph.input
    assert original.graph.output[0].type.tensor_type.HasField("shape")


def test_every_tensor_but_a_constant_is_observed():
    doubled = Seen(TensorProto.FLOAT, (10, 3))
    tensors = {"twice": doubled, "more": doubled, "y": Seen(TensorProto.INT64, (2, 30))}
    assert observed("g", model(DOUBLED), feeds(5)).runs == [Run({"n": 5}, tensors)]


def test_each_static_dim_gets_a_name_of_its_own():
    static = model("g (float[3, 3] x) => (float[3, 3] y) { y = Neg(x) }")
    case = with_named_dims(observed("g", static, feeds(3)))
    names = [dim.dim_param for dim in case.model.graph.input[0].type.tensor_type.shape.dim]
    assert case.runs[0].sizes == dict.fromkeys(names, 3)
    assert len(set(names)) == 2


def test_a_formula_beats_a_new_name(tmp_path):
    case = observed("g", without_annotations(model(DOUBLED)), feeds(2, 5))
    path = saved(case.model, tmp_path)
    ours, theirs = (grade(TOOLS[name](path).model, case.runs) for name in ("shapeir", "onnx"))
    assert ours == {"twice": Grade.EXACT, "more": Grade.EXACT, "y": Grade.PARTIAL}
    assert theirs == dict.fromkeys(ours, Grade.PARTIAL)
