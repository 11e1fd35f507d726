"""The target tensorrt."""

import pytest

from shapeir.session.released_messages import facts_in
from tests.notation import check
from tests.passes.targets.verdicts import findings, objections

OLD, MIDDLE, NEW = "tensorrt==8.6", "tensorrt==10.1", "tensorrt==11.1"


def graph(inputs, body, constants=""):
    return f"g ({inputs}) => (y) <{constants}> {{ {body} }}"


IMAGE = "float[1,2,4,4] x"


@pytest.mark.parametrize("target", [OLD, MIDDLE, NEW])
def test_a_plain_network_has_no_findings(target):
    body = "c = Conv(x, w)\n r = Relu(c)\n y = Reshape(r, s)"
    assert not findings(graph(f"{IMAGE}, float[2,2,1,1] w", body, "int64[1] s = {-1}"), target)


def test_an_opset_is_only_a_warning():
    text = graph(IMAGE, "y = Relu(x)")
    assert objections(text, OLD, 18) == ["warning[target-version] opset 18 may be too new"]
    assert objections(text, NEW, 6) == ["warning[target-version] opset 6 may be too old"]
    assert not objections(text, NEW, 7)


def test_a_released_baseline_accepts_the_opset_of_a_range():
    (found,) = findings(graph(IMAGE, "y = Relu(x)"), "tensorrt>=8.6", 21)
    released = "on tensorrt 8.6 and 10.1, opset {} is too new"
    facts = facts_in(found.code, released.format(21))
    assert facts == {"target": "tensorrt", "opset": "21"} and facts.items() <= {*found.facts}


def test_an_operator_is_refused_once_for_all_the_versions_that_lack_it():
    (found,) = findings(graph("", "y = HannWindow(n)", "int64 n = {8}"), "tensorrt>=8.6")
    assert found.message == "on tensorrt 8.6 to 10.3, HannWindow is not supported"
    assert found.help == "tensorrt 10.4 has it"


@pytest.mark.parametrize(
    ("version", "data"),
    [
        ("8.2", "the source of 8.5"),
        ("8.5", None),
        ("9.7", "the source of 9.3"),
        ("10.1", None),
        ("10.8", "the source of 10.1 and the changelog"),
        (
            "12.0",
            "the source of 10.1 and the changelog up to 10.15, with the documentation of 11.1",
        ),
    ],
)
def test_the_report_names_the_data_that_stands_in_for_a_release(version, data):
    report = check(graph(IMAGE, "y = Relu(x)"), 17, target=f"tensorrt=={version}", strict=True)
    notes = [found.message for found in report.findings if found.code == "target-data"]
    assert report.ok
    assert notes == ([f"on tensorrt {version}, the verdict rests on {data}"] if data else [])


def test_an_importer_is_found_by_name_alone():
    assert not objections(graph(IMAGE, "y = com.microsoft.Gelu(x)"), NEW)
    assert objections(graph(IMAGE, "y = local.Relu(x)"), NEW)[0] == (
        "warning[target-operator] local.Relu is read as the standard Relu"
    )


def test_a_foreign_operator_needs_a_plugin():
    assert objections(graph(IMAGE, "y = com.microsoft.FastGelu(x)"), NEW) == [
        "error[target-operator] com.microsoft.FastGelu needs a plugin"
    ]


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        ("int16[4] x", "t = Neg(x)\n y = Abs(t)", "error[target-dtype] int16 is not supported"),
        ("double[4] x", "t = Neg(x)\n y = Abs(t)", "warning[target-dtype] float64 is narrowed to"),
        (
            "int32[4] x",
            "a = Constant<value_int=0>()\n y = CumSum(x, a)",
            "warning[target-dtype] CumSum is not documented",
        ),
        ("int8[4] x", "y = Neg(x)", "warning[target-dtype] Neg takes int8 only through"),
        (IMAGE, "t = Cast<to=2>(x)\n y = Cast<to=1>(t)", "error[target-dtype] uint8 is only for"),
        ("seq(float[4]) x", "y = Identity(x)", "error[target-dtype] there are no sequences"),
        ("float[1,1,1,1,1,1,1,1,1] x", "y = Neg(x)", "error[target-limit] a tensor has at most 8"),
        ("float[] x", "y = Neg(x)", "warning[target-unchecked] 2 nodes could not be checked"),
    ],
)
def test_a_type_or_rank_is_reported_once(inputs, body, expected):
    (found,) = objections(graph(inputs, body), NEW)
    assert found.startswith(expected)


@pytest.mark.parametrize(
    ("inputs", "body"), [("int32[4] x", "Clip(x)"), ("bool[4] x", "NonZero(x)")]
)
def test_a_type_that_the_source_takes_is_no_warning(inputs, body):
    assert not findings(graph(inputs, f"y = {body}"), "tensorrt>=9")


def test_bytes_may_come_in_and_go_out():
    assert not findings(graph("uint8[4] x", "t = Cast<to=1>(x)\n y = Cast<to=2>(t)"), NEW)


def test_int64_inputs_are_narrowed_in_the_oldest_version_only():
    text = graph("int64[4] x", "y = Neg(x)")
    assert objections(text, OLD) == ["warning[target-dtype] int64 is narrowed to int32"]
    assert not objections(text, MIDDLE)


def branches(first, second, names="te"):
    return f"""y = If(c) <then_branch = a () => ({names[0]}) {{ {names[0]} = {first} }},
                          else_branch = b () => ({names[1]}) {{ {names[1]} = {second} }}>"""


def loop(step, count="n", outputs="y", scanned=""):
    return f"""{outputs} = Loop({count}, , x) <body = b (int64 i, bool go, float[?] v)
        => (bool on, w{scanned}) {{ on = Identity(go)\n w = {step}\n s = Neg(v) }}>"""


RNN = 'y = RNN<hidden_size=2, direction="bidirectional", activations=["Tanh", "{}"]>(x, w, w)'
SIGNAL = "y = STFT(x, n, , n)"
HEADS = "float[1,2,4,8] x"

# Each row: the inputs, the constants, a body within the limit, one past it, and what it needs.
LIMITS = [
    (
        IMAGE,
        "",
        "y = MaxPool<kernel_shape=[2,2]>(x)",
        "y, i = MaxPool<kernel_shape=[2,2]>(x)",
        "all outputs but",
    ),
    (
        IMAGE,
        "",
        "y = MaxPool<kernel_shape=[2,2], dilations=[1,1]>(x)",
        "y = MaxPool<kernel_shape=[2,2], dilations=[1,2]>(x)",
        "dilations to be 1, not 1x2",
    ),
    (
        f"{IMAGE}, int64 a",
        "int64 k = {1}",
        "j = Neg(k)\n y = CumSum(x, j)",
        "y = CumSum(x, a)",
        "axis to be constant",
    ),
    (
        IMAGE,
        "float s = {1}, int8 z = {0}, int8 k = {3}",
        "y = QuantizeLinear(x, s, z)",
        "y = QuantizeLinear(x, s, k)",
        "its zero point to be 0",
    ),
    (
        "float[5000] x",
        "int64[1] j = {3839}, int64[1] k = {3840}",
        "y, i = TopK(x, j)",
        "y, i = TopK(x, k)",
        "K to be less than 3840",
    ),
    (
        IMAGE,
        "float[4] s = {1, 2, 2, 1}",
        'y = Resize<mode="linear">(x, , s)',
        'y = Resize<mode="cubic">(x, , s)',
        "to scale only the last 2 axes",
    ),
    (
        f"{IMAGE}, float[2] t",
        "float[2] s = {2, 2}",
        "y = Resize<axes=[2,3]>(x, , s)",
        "y = Resize<axes=[2,3]>(x, , t)",
        "constant scales",
    ),
    (
        "float[1,1,2,2] x, float[1,1,2,2,3] u",
        "",
        "y = GridSample(x, x)",
        "y = GridSample(u, u)",
        "X to have rank 4, not 5",
    ),
    ("float[n,4] x", "", "y = Hardmax(x)", "y = Hardmax<axis=0>(x)", "a static size on its axis"),
    ("float[2,2] x, float[n,2] u", "", "y = EyeLike(x)", "y = EyeLike(u)", "a static shape"),
    (
        f"{IMAGE}, bool c",
        "",
        branches("Neg(x)", "Abs(x)"),
        branches("Neg(x)", "Flatten(x)"),
        "its branches to return the same rank, not 2 and 4",
    ),
    (
        f"{IMAGE}, bool c",
        "",
        branches("Neg(x)", "Abs(x)"),
        branches("Neg(x)", "Abs(x)", "tt"),
        "its branches to give",
    ),
    (
        "float[2] x, int64 n",
        "",
        loop("Neg(v)"),
        loop("Concat<axis=0>(v, x)"),
        "each loop-carried value to keep",
    ),
    (
        "float[2] x, int64 n",
        "int64 k = {3}",
        loop("Neg(v)", "k", "f, y", ", s"),
        loop("Neg(v)", "n", "f, y", ", s"),
        "scan outputs of a fixed",
    ),
    (
        "float[3,1,2] x, float[2,2,2] w",
        "",
        RNN.format("Tanh"),
        RNN.format("Relu"),
        "the same activations",
    ),
    (
        "float[1,16,1] x, float[1,16,2] u",
        "int64 n = {4}",
        SIGNAL,
        SIGNAL.replace("x", "u"),
        "a real signal",
    ),
    (HEADS, "", "y = Attention(x, x, x)", "y = Attention<softcap=1.0>(x, x, x)", "softcap to be 0"),
    (
        f"{HEADS}, int64[1] n",
        "",
        "y = Attention(x, x, x)",
        "y = Attention(x, x, x, , , , n)",
        "its input nonpad_kv_seqlen",
    ),
]


@pytest.mark.parametrize(("inputs", "constants", "within", "past", "need"), LIMITS)
def test_a_limit_of_an_operator(inputs, constants, within, past, need):
    assert check(graph(inputs, past, constants), 24).ok
    assert not objections(graph(inputs, within, constants), NEW, 24)
    found, *others = objections(graph(inputs, past, constants), NEW, 24)
    is_documented = f" is documented to need {need}" in found
    assert is_documented or f" needs {need}" in found
    assert found.startswith(f"{'warning' if is_documented else 'error'}[target-limit]")
    assert all("target-unchecked" in other for other in others)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("n=1..2047", []),
        ("n=2047", []),
        ("n=2048", ["target-limit"]),
        ("n=1..2048", ["target-limit"]),
        ((), ["target-unchecked"]),
    ],
)
def test_the_volume_is_judged_at_the_sizes_given(sizes, expected):
    text = graph("float[n,1024,1024] x", "t = Neg(x)\n y = Abs(t)")
    assert [each.code for each in findings(text, MIDDLE, dim=sizes)] == expected
    assert not findings(text, NEW, dim=sizes)


@pytest.mark.parametrize(
    ("sizes", "advised"), [((), "rows=1..32,time=1..32"), ("rows=1..8", "time=1..32")]
)
def test_the_help_names_the_dims_that_have_no_upper_limit(sizes, advised):
    (found,) = findings(graph("float[rows,time] x", "y = Neg(x)"), MIDDLE, dim=sizes)
    assert found.help == f"bound the sizes, as in --dim {advised}"


def test_no_dim_is_advised_for_a_size_that_data_decides():
    text = graph("float[1] x, int64[16] counts", "n = ReduceSum(counts)\n y = Expand(x, n)")
    (found,) = findings(text, MIDDLE)
    assert (found.code, found.help) == ("target-unchecked", None)


def test_strict_fails_on_a_limit_that_cannot_be_judged():
    text = graph("float[n,4] x", "y = Neg(x)")
    assert check(text, 17, target=MIDDLE).ok
    assert not check(text, 17, target=MIDDLE, strict=True).ok
    assert check(text, 17, target=MIDDLE, strict=True, dim="n=1..8").ok


def test_a_k_that_follows_the_input_is_unchecked_until_it_is_bounded():
    text = graph("float[n] x", "k = Shape(x)\n y, i = TopK(x, k)")
    assert [each.code for each in findings(text, NEW)] == ["target-unchecked"]
    assert not findings(text, NEW, dim="n=1..100")


@pytest.mark.parametrize(("copies", "count"), [(64, 0), (65, 1)])
def test_a_tensor_that_decides_a_shape_is_short(copies, count):
    body = "s = Shape(x)\n t = Tile(s, k)\n u = ReduceMax(t)\n y = Expand(x, u)"
    text = graph("float[n] x", body, f"int64[1] k = {{{copies}}}")
    assert sum("decides a shape" in each for each in objections(text, MIDDLE)) == count
