import numpy as np
import pytest
from onnx import helper, numpy_helper

import shapeir
from shapeir.commands.fix.changes import RepairError
from tests import notation, oracle
from tests.commands.fix.folding.folded import assert_same, folded


def ramp(*dims):
    return np.arange(np.prod(dims), dtype=np.float32).reshape(dims)


def fold_and_run(text, *trials, opset=21, **pinned):
    model = notation.model(text, opset) if isinstance(text, str) else text
    result = folded(model, **pinned)
    for feeds in trials:
        assert_same(oracle.run(model, feeds), result, feeds)
    return result


def operators(body):
    return [node.op_type for node in body.node if node.op_type != "Constant"]


def target(model):
    """Return the target of the last Reshape if it is an initializer, and else None."""
    name = [node for node in model.graph.node if node.op_type == "Reshape"][-1].input[1]
    found = (tensor for tensor in model.graph.initializer if tensor.name == name)
    return next((numpy_helper.to_array(tensor).tolist() for tensor in found), None)


def view(parts, declared="float[a,b,6] x", first="", attributes=""):
    """Return a model that reshapes `x` to parts such as `d0` (its first dim) and `two`."""
    return f"""g ({declared}) => (y)
        <int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] two = {{2}}, int64[1] three = {{3}},
         int64[1] six = {{6}}> {{
        {first}
        s = Shape(x)
        d0 = Gather(s, i0)
        d1 = Gather(s, i1)
        both = Mul(d0, d1)
        twice = Mul(d1, two)
        t = Concat<axis=0>({parts})
        y = Reshape{attributes}(x, t)
    }}"""


@pytest.mark.parametrize("opset", [7, 11, 13, 14, 21])
@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ("d0, d1, two, three", [0, 0, 2, 3]),
        ("both, six", [-1, 6]),
        ("d0, twice, three", None),  # a -1 beside the 0 would fail on an empty `x`
        ("d1, d0, six", None),
    ],
)
def test_a_target_is_written_with_0_and_minus_1(parts, expected, opset):
    trials = ({"x": ramp(*dims, 6)} for dims in ((4, 5), (1, 1), (0, 0)))
    result = fold_and_run(view(parts), *trials, opset=opset)
    assert target(result) == expected
    assert expected is None or operators(result.graph) == ["Reshape"]


def test_an_expand_names_only_the_axes_that_grow():
    text = view("two, d0, d1, six", "float[a,b,1] x").replace("Reshape", "Expand")
    result = fold_and_run(text, {"x": ramp(4, 5, 1)})
    assert operators(result.graph) == ["Expand"]
    assert numpy_helper.to_array(result.graph.initializer[0]).tolist() == [2, 1, 1, 6]


def test_allowzero_goes_where_0_must_copy():
    result = fold_and_run(view("d0, d1, six", attributes="<allowzero=1>"), {"x": ramp(4, 5, 6)})
    assert target(result) == [0, 0, 6]
    assert not result.graph.node[0].attribute


@pytest.mark.parametrize("pinned", [{}, {"b": 5}])
def test_a_0_beside_a_minus_1_with_allowzero_never_becomes_a_constant(pinned):
    text = """g (float[0,b] x) => (y) <int64[1] rest = {-1}> {
        none = Shape<end=1>(x)
        t = Concat<axis=0>(rest, none)
        y = Reshape<allowzero=1>(x, t)
    }"""
    fold_and_run(text, {"x": ramp(0, 5)}, **pinned)


def test_no_minus_1_stands_beside_a_cache_that_may_be_empty():
    text = view(
        "d0, twice, three",
        "float[past,b,6] x, float[1,b,6] new",
        "joined = Concat<axis=0>(x, new)",
    )
    trials = [{"x": ramp(past, 5, 6), "new": ramp(1, 5, 6)} for past in (0, 2)]
    model = notation.model(text.replace("=> (y)", "=> (y, joined)"))
    assert target(fold_and_run(model, *trials)) is None


def test_an_old_ir_version_lists_the_new_constants_as_inputs():
    model = notation.model(view("d0, d1, two, three"), 8)
    model.ir_version = 3
    model.graph.input.extend(
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in model.graph.initializer
    )
    result = fold_and_run(model, {"x": ramp(4, 5, 6)})
    assert [value.name for value in result.graph.input[1:]] == [result.graph.initializer[0].name]


def test_a_default_that_a_caller_may_override_is_no_constant():
    text = """g (float[4,6] x, int64[2] t = {3, 8}) => (y) {
        copy = Identity(t)
        y = Reshape(x, copy)
    }"""
    fold_and_run(text, {"x": ramp(4, 6)}, {"x": ramp(4, 6), "t": np.array([2, 12])})


def test_each_dim_and_each_mask_is_computed_once():
    text = """g (float[a,b] x) => (y) {
        r = Relu(x)
        s1 = Shape(x)
        s2 = Shape(r)
        m1 = ConstantOfShape(s1)
        m2 = ConstantOfShape(s2)
        y = Sum(r, m1, m2)
    }"""
    result = fold_and_run(text, {"x": ramp(2, 3)})
    assert operators(result.graph) == ["Relu", "Shape", "ConstantOfShape", "Sum"]


def test_random_numbers_are_not_shared():
    text = """g (float[a,b] x) => (y) {
        s = Shape(x)
        zeros = ConstantOfShape(s)
        first = RandomUniformLike(zeros)
        second = RandomUniformLike(zeros)
        y = Sub(first, second)
    }"""
    assert operators(fold_and_run(text).graph).count("RandomUniformLike") == 2


def test_a_large_result_is_not_stored():
    text = """g (float[a,b] x) => (y) {
        s = Shape(x)
        y = ConstantOfShape<value=int64[1] {7}>(s)
    }"""
    result = fold_and_run(text, {"x": ramp(200, 300)}, a=200, b=300)
    assert operators(result.graph) == ["ConstantOfShape"]
    assert result.ByteSize() < 400


def test_pinned_sizes_are_declared_and_other_dims_keep_their_names():
    result = fold_and_run(view("d1, d0, six"), {"x": ramp(4, 5, 6)}, a=4)
    dims = result.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == [4, "b", 6]
    assert target(result) == [-1, 4, 6]


BRANCHES = """g (float[a,b] x) => (y) <int64[1] one = {1}> {
    n = Shape<end=1>(x)
    single = Equal(n, one)
    y = If(single) <
        then_branch = t () => (u) { u = Neg(x) },
        else_branch = e () => (v) { s = Shape(x)  v = Expand(x, s) }
    >
}"""


@pytest.mark.parametrize(("size", "left"), [(1, ["Neg"]), (3, ["Expand"])])
def test_a_decided_if_becomes_its_branch(size, left):
    result = fold_and_run(BRANCHES, {"x": ramp(size, 2)}, a=size, b=2)
    assert operators(result.graph) == left


def test_an_open_if_stays():
    result = fold_and_run(BRANCHES, {"x": ramp(1, 2)}, {"x": ramp(3, 2)})
    assert operators(result.graph) == ["Shape", "Equal", "If"]


def test_a_size_that_grows_in_a_loop_is_not_fixed():
    text = """g (float[a] x) => (y, sizes) <int64 trips = {3}> {
        y, sizes = Loop(trips, "", x) <body = b (int64 i, bool go, float[?] v) => (on, w, s) {
            on = Identity(go)
            s = Shape(v)
            outer = Shape(x)
            zeros = ConstantOfShape(outer)
            w = Concat<axis=0>(v, zeros)
        }>
    }"""
    result = fold_and_run(text, {"x": ramp(2)}, a=2)
    assert operators(result.graph.node[0].attribute[0].g).count("Shape") == 1


CALLS = """g (float[a,6] x, float[b,WIDTH] z) => (y, w) {
    y = local.Fill<value=2.0>(x)
    w = local.Fill<value=3.0>(z)
}
<domain: "local", opset_import: ["": 21]>
Fill <value> (v) => (out) {
    width = Shape<start=1>(v)
    number = Constant<value_float: float = @value>()
    row = Expand(number, width)
    out = Add(v, row)
}"""


@pytest.mark.parametrize(("width", "shapes"), [(6, 0), (7, 1)])
def test_a_function_is_folded_only_where_all_calls_agree(width, shapes):
    text = CALLS.replace("WIDTH", str(width))
    result = fold_and_run(text, {"x": ramp(2, 6), "z": ramp(3, width)})
    assert operators(result.functions[0]).count("Shape") == shapes


def test_a_decided_if_in_a_function_becomes_its_branch():
    text = """g (float[a,b] x) => (y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 21]>
    F (x) => (y) {
        one = Constant<value=int64[1] {1}>()
        n = Shape<end=1>(x)
        single = Equal(n, one)
        y = If(single) <
            then_branch = t () => (u) { u = Neg(x) },
            else_branch = e () => (v) { s = Shape(x)  v = Expand(x, s) }
        >
    }"""
    result = fold_and_run(text, {"x": ramp(3, 2)}, a=3, b=2)
    assert operators(result.functions[0]) == ["Expand"]


def test_sizes_that_do_not_work_are_refused():
    with pytest.raises(RepairError, match="Reshape"):
        folded(notation.model(view("d0, six")), b=2)


def test_fix_folds_at_a_pinned_dim(tmp_path):
    out = tmp_path / "out.onnx"
    shapeir.fix(notation.model(view("d1, d0, six")), out, fold=True, dim={"a": 4, "b": 5})
    assert [node.op_type for node in shapeir.check(out).graph.operators()] == ["Reshape"]
