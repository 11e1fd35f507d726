from tests.notation import check, codes, shape
from tests.ops.runs import assert_exact

HEADER = '<domain: "local", opset_import: ["": 21, "local": 1]>'
DOUBLE = f"""{HEADER} Double <axis: int = 0> (x) => (y) {{
    y = Concat <axis: int = @axis> (x, x)
}}"""


def test_each_call_has_its_own_shapes_and_attributes():
    text = """g (float[N, 3] a, float[M, 5] b) => (y, z) {
        y = local.Double(a)
        z = local.Double <axis = 1> (b)
    }"""
    assert (shape(text + DOUBLE), shape(text + DOUBLE, "z")) == ("[2*N, 3]", "[M, 10]")
    assert assert_exact(text + DOUBLE, N=[1], M=[2])


def test_an_attribute_is_handed_on_through_a_call_and_into_a_branch():
    text = f"""g (float[N, 3] a) => (y) {{ y = local.Short <along = 1> (a) }}
    {HEADER} Short <along> (x) => (y) {{
        size = Size(x)
        most = Constant <value_int = 7> ()
        is_short = Less(size, most)
        y = If(is_short) <
            then_branch = yes () => (t) {{ t = local.Double <axis: int = @along> (x) }},
            else_branch = no () => (e) {{ e = Identity(x) }}>
    }}"""
    assert len(assert_exact(text + DOUBLE, N=[1, 2, 3])) == 3


def test_an_attribute_that_is_left_out_takes_the_operators_default():
    text = f"""g (float[N, 3, 4] a) => (y) {{ y = local.Flat(a) }}
    {HEADER} Flat <axis> (x) => (y) {{ y = Flatten <axis: int = @axis> (x) }}"""
    assert shape(text) == "[N, 12]"
    assert assert_exact(text, N=[2])


def test_values_and_omitted_inputs_pass_in():
    text = f"""g (float[N, 1] a, float[M] b) => (y, z) <int64[1] last = {{-1}}> {{
        size = Shape(b)
        y = local.Fill(size, last)
        z = local.Fill(size)
    }}
    {HEADER} Fill (dims, axes) => (y) {{
        full = ConstantOfShape(dims)
        y = ReduceSum <noop_with_empty_axes = 1> (full, axes)
    }}"""
    assert (shape(text), shape(text, "z")) == ("[1]", "[M]")
    assert assert_exact(text, N=[1], M=[3])


def test_a_requirement_in_a_function_joins_the_contract():
    text = f"""g (float[N] a, float[M] b) => (y, z) {{ y = local.Halve(a) z = local.Halve(b) }}
    {HEADER} Halve (x) => (y) {{ s = Constant <value_ints = [2, -1]> () y = Reshape(x, s) }}"""
    assert assert_exact(text, N=[2, 3], M=[4, 5]) == [(2, 4)]


def test_sizes_from_data_differ_between_calls():
    text = f"""g (float[4] a, float[4] b) => (y, z) {{ y = local.Find(a) z = local.Find(b) }}
    {HEADER} Find (x) => (y) {{ y = NonZero(x) }}"""
    graph = check(text).graph
    assert graph.type_of("y")[1] != graph.type_of("z")[1]


def test_only_the_call_that_fails_is_reported():
    text = "g (float[2, 3] a, float[2] b) => (y, z) {"
    text += " y = local.Double <axis = 1> (a) z = local.Double <axis = 1> (b) }"
    assert codes(text + DOUBLE) == ["axis-range"]
    assert assert_exact(text + DOUBLE) == []
