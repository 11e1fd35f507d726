"""The grader tells exact from partial, unknown and wrong."""

import pytest
from onnx import TensorProto, helper

from benchmarks.grading import Grade, Run, Seen, grade

FLOAT = TensorProto.FLOAT
RUNS = [
    Run({"n": 4}, {"a": Seen(FLOAT, (4, 2)), "b": Seen(FLOAT, (3,))}),
    Run({"n": 7}, {"a": Seen(FLOAT, (7, 3)), "b": Seen(FLOAT, (4,))}),
]


def grades(dtype=FLOAT, **shapes):
    values = [helper.make_tensor_value_info(name, dtype, shape) for name, shape in shapes.items()]
    graph = helper.make_graph([], "claims", [], values[1:], value_info=values[:1])
    return grade(helper.make_model(graph), RUNS)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["n", "n // 2"], Grade.EXACT),
        (["n", "floor(n/2)"], Grade.EXACT),
        (["n", "unk__0"], Grade.PARTIAL),
        (["n", None], Grade.PARTIAL),
        (["n", -1], Grade.PARTIAL),
        (None, Grade.UNKNOWN),
        (["n", 2], Grade.WRONG),
        (["n", 3], Grade.WRONG),
        (["n", 0], Grade.WRONG),
        (["n", "(n + 1) // 2"], Grade.WRONG),
        ([None, "n"], Grade.WRONG),
        (["k", "k"], Grade.WRONG),
        (["n"], Grade.WRONG),
        ([], Grade.WRONG),
    ],
)
def test_a_shape_must_hold_in_every_run(shape, expected):
    assert grades(a=shape) == {"a": expected, "b": Grade.UNKNOWN}


def test_the_dtype_counts():
    assert grades(TensorProto.INT64, a=["n", "n // 2"])["a"] is Grade.WRONG
    assert grades(TensorProto.UNDEFINED, a=["n", "n // 2"])["a"] is Grade.PARTIAL


@pytest.mark.parametrize(
    ("dim", "expected"),
    [("k + 1", Grade.PARTIAL), ("j", Grade.PARTIAL), ("k", Grade.WRONG), ("2*k", Grade.WRONG)],
)
def test_a_name_that_no_input_has_means_one_size_in_a_run(dim, expected):
    assert grades(a=["n", "k"], b=[dim]) == {"a": Grade.PARTIAL, "b": expected}
