import pytest

from tests.notation import check

MODEL = """g (float[n,2] x, float[3] w, bool flag) => (float[n,2] y)
        <float c = {2}, int64 k = {3}> {
    constant = Neg(c)
    static_size = Shape(w)
    size = Shape(x)
    like = CastLike(c, w)
    found = NonZero(x)
    count = Size(found)
    noise = RandomUniformLike(x)
    both = Mul(x, noise)
    chosen = If(flag) <then_branch = a () => (float t) { t = Neg(c) },
                       else_branch = b () => (float e) { e = Abs(c) }>
    late, same, counted = Loop(k, , w, c) <body = l (int64 i, bool go, float[3] p, float q)
            => (bool on, float[3] p2, float q2, float step) {
        on = Identity(go)  p2 = Add(p, q)  q2 = ReduceMax<keepdims=0>(x)  step = Cast<to=1>(i)
    }>
    y = Relu(x)
}"""


@pytest.fixture(scope="module")
def dependence():
    return check(MODEL).inference.dependence


@pytest.mark.parametrize(
    ("tensor", "inputs"),
    [
        ("size", []),
        ("noise", []),
        ("count", ["x"]),
        ("both", ["x"]),
        ("chosen", ["flag"]),
        ("late", ["x", "w"]),  # x arrives in the second trip
        ("same", ["x"]),
    ],
)
def test_the_inputs_whose_values_matter(dependence, tensor, inputs):
    assert dependence.inputs(tensor) == inputs
    assert dependence.is_from_data(tensor) == bool(inputs)
    assert dependence.depends_only_on(tensor, "x") == (inputs == ["x"])


def test_an_input_that_several_outputs_depend_on():
    model = """g (float[n] a, float[n] b, float[n] c) => (float[n] y, float[n] z, int64[1] size) {
        y = Add(a, b)  z = Mul(a, c)  size = Shape(b)
    }"""
    dependence = check(model).inference.dependence
    assert [*filter(dependence.reaches_several_outputs, "abc")] == ["a"]


def test_constants_sizes_and_random_numbers(dependence):
    names = ["constant", "static_size", "like", "t", "counted", "size", "noise", "both", "step"]
    assert [*filter(dependence.is_constant, names)] == names[:5]
    assert [*filter(dependence.is_from_sizes, names)] == names[:6]
    assert [*filter(dependence.is_random, names)] == ["noise", "both"]
