import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeir.commands.diff.comparison import compare
from shapeir.commands.diff.release import Release
from shapeir.commands.diff.saved import as_saved
from tests.command import shapeir
from tests.notation import check
from tests.saving import found, saved


def relu(shape):
    return f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"


def reshape(target, declared="batch,2,3"):
    count = target.count(",") + 1
    return f"""g (float[batch,6] x) => (float[{declared}] y)
        <int64[{count}] s = {{{target}}}> {{ y = Reshape(x, s) }}"""


def table(rows, name="n"):
    """A model that works while its one dim is at most `rows`."""
    return f"""g (float[{name}] x) => (float[{name}] y)
        <int64[1] size = {{{rows}}}, int64 zero = {{0}}, int64 one = {{1}}> {{
        table = ConstantOfShape(size)
        count = Size(x)
        positions = Range(zero, count, one)
        y = Gather(table, positions)
    }}"""


def pair(a, b, body):
    return f"g (float[{a}] a, float[{b}] b) => (float[?] y) {{ {body} }}"


def breaks(result):
    return [each["message"] for each in result.json["findings"] if each["severity"] == "error"]


def serious(result):
    return [each for each in found(result) if not each.startswith("info")]


def test_a_baked_batch_breaks_with_a_size(diff):
    result = diff(reshape("-1,2,3"), reshape("1,2,3"))
    assert (result.status, serious(result)) == (1, ["error contract-narrowed"])
    assert breaks(result)[0].startswith("batch=2 used to work, but now Reshape cannot turn 2x6")


def test_a_batch_made_dynamic_is_no_break(diff):
    result = diff(reshape("1,2,3"), reshape("-1,2,3"))
    assert (result.status, serious(result)) == (0, [])


@pytest.mark.parametrize("declared", ["batch,6", "1,6"])
def test_a_baked_batch_that_still_runs_changes_the_output(diff, declared):
    baked, dynamic = reshape("1,-1", declared), reshape("0,-1", "batch,6")
    result = diff(dynamic, baked)
    assert (result.status, serious(result)) == (1, ["error formula-changed"])
    assert breaks(result)[0].endswith("batch=2 gave 2x6 and now gives 1x12")
    repaired = diff(baked, dynamic)
    assert (repaired.status, serious(repaired)) == (0, ["warning formula-changed"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (relu("a,b"), relu("b,a")),
        (relu("a,b"), relu("?,?")),
        (relu('"a + b",a,b'), relu('"(x)",max,"if"')),
        (relu("1,3"), relu("n,c")),
        (relu("n,n"), relu("h,w")),
        (table(512), table(512, "sequence")),
        (table(512), table(1024)),
        (pair("n", "m", "y = Add(a, b)"), pair("m", "n", "y = Add(b, a)")),
        (pair("n", "m", "y = Concat<axis=0>(a, b)"), pair("p", "q", "y = Concat<axis=0>(b, a)")),
    ],
)
def test_renaming_and_widening_break_nothing(diff, old, new):
    result = diff(old, new, "--strict")
    assert (result.status, serious(result)) == (0, [])


@pytest.mark.parametrize(
    ("old", "new", "size"),
    [
        (relu("n,3"), relu("1,3"), "n=2"),
        (relu("2,3"), relu("2,4"), "x:2x3"),
        (relu("h,w"), relu("n,n"), "h=1 and w=2"),
        (table(1024), table(512), "n=513"),
        (relu("n"), table(100_000), "n=100001"),
    ],
)
def test_narrowing_shows_a_size_that_used_to_work(diff, old, new, size):
    result = diff(old, new)
    assert (result.status, serious(result)) == (1, ["error contract-narrowed"])
    assert breaks(result)[0].startswith(f"{size} used to work")


def test_the_same_names_in_other_places_are_a_change(diff):
    old = "g (float[a,b] x) => (float[?,?] y) { y = Relu(x) }"
    new = "g (float[b,a] x) => (float[?,?] y) { y = Transpose(x) }"
    assert serious(diff(old, new)) == ["error formula-changed"]


def test_formulas_that_differ_only_at_large_sizes(diff):
    new = """g (float[n] x) => (float[?] y) <int64[1] s = {0}, int64[1] e = {4096}>
        { y = Slice(x, s, e) }"""
    assert breaks(diff(relu("n"), new))[0].endswith("n=4097 gave 4097 and now gives 4096")


def test_only_the_given_sizes_count(diff):
    old, new = table(1024), table(512, "sequence")
    assert diff(old, new, "--dim", "n=1..512").status == 0
    assert diff(old, new, "--dim", "sequence=1..512").status == 0
    assert breaks(diff(old, new, "--shape", "x:100..1000:100"))[0].startswith("n=600 ")
    assert "did you mean 'sequence'" in diff(old, new, "--dim", "sequense=1").err
    assert "works at none of the given sizes" in diff(old, new, "--dim", "n=2000").err


def test_an_empty_cache_must_still_work(diff):
    old = pair("past", "n", "y = Concat<axis=0>(a, b)")
    new = """g (float[past] a, float[n] b) => (float[?] y) <int64 zero = {0}>
        { first = Gather(a, zero)  y = Concat<axis=0>(a, b) }"""
    assert breaks(diff(old, new))[0].startswith("past=0 and n=")


def test_the_values_of_small_inputs_are_matched_by_position(diff):
    top = "g (float[{}] x, int64[1] k) => (float[?] y) {{ y, i = TopK(x, k) }}"
    assert serious(diff(top.format("n"), top.format("m"))) == []
    new = """g (float[n] x, int64[1] k) => (float[?] y) <int64[1] s = {0}, int64[1] e = {10}>
        { head = Slice(x, s, e)  y, i = TopK(head, k) }"""
    assert breaks(diff(top.format("n"), new))[0].startswith("n=11 and k=11 used to work")


NON_ZERO = "g (float[n] x) => (int64[?,?] y) { y = NonZero(x) }"


def test_sizes_that_data_decides_are_matched(diff):
    other = "g (float[m] x) => (int64[?,?] y) { unused = NonZero(x)  y = NonZero(x) }"
    assert serious(diff(NON_ZERO, other, "--strict")) == []
    fixed = """g (float[n] x) => (int64[?,?] y) <int64[1] a = {0}>
        { c = Cast<to=7>(x)  y = Unsqueeze(c, a) }"""
    assert "data decides it in the new model only" in breaks(diff(fixed, NON_ZERO))[0]


def test_what_is_unknown_is_said_and_fails_a_strict_run(diff):
    secret = "g (float[n] x) => (float[?] y) { y = local.Secret(x) }"
    result = diff(relu("n"), secret)
    assert (result.status, {*serious(result)}) == (0, {"warning undecided-change"})
    assert diff(secret, secret, "--strict").status == 1


def test_a_new_condition_on_data_is_said(diff):
    new = """g (float[n] x) => (int64[?,?] y) <int64[2] s = {-1, 2}>
        { y = NonZero(x)  pairs = Reshape(y, s) }"""
    assert serious(diff(NON_ZERO, new)) == ["warning undecided-change"]
    assert serious(diff(new, new)) == []


def test_rules_are_replayed_where_no_formula_is_known(diff):
    resize = """g (float[1,1,n] x) => (float[?,?,?] y) <float[3] s = {{1, 1, {}}}>
        {{ y = Resize(x, , s) }}"""
    assert diff(resize.format(0.7), resize.format(0.7)).status == 0
    assert "error formula-changed" in found(diff(resize.format(0.7), resize.format(0.3)))


def test_a_condition_beyond_the_prover_is_no_pass(diff):
    # The square of a - b is never negative, but multiplied out that is past the prover.
    new = """g (float[a,b] x) => (float[a,b] y) {
        a = Shape<end=1>(x)  b = Shape<start=1>(x)
        gap = Sub(a, b)  square = Mul(gap, gap)  filled = ConstantOfShape(square)
        y = Relu(x)
    }"""
    result = diff(relu("a,b"), new)
    assert (result.status, serious(result)) == (2, ["error undecided-change"])


def test_a_new_model_that_never_works(diff):
    result = diff(reshape("-1,2,3"), reshape("-1,-1,3"))
    assert (result.status, serious(result)) == (1, ["error contract-narrowed"])


def test_the_open_dims_of_an_input_with_a_default_are_matched(diff):
    text = "g (float[n] x) => (float[?] y) <float[2] x = {1, 2}> { y = Relu(x) }"
    assert found(diff(text, text)) == []
    assert diff(text, text.replace("Relu(x)", "Concat<axis=0>(x, x)")).status == 1


def test_cost_is_noted(diff):
    product = """g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {{1, 2, 3, 4}}>
        {{ h = MatMul(x, w)  y = {} }}"""
    result = diff(product.format("Relu(h)"), product.format("MatMul(h, w)"))
    assert result.status == 0
    assert [each["message"] for each in result.json["findings"]] == [
        "multiply-accumulates went from 12 to 24 (+100.0%) at n=3"
    ]


STEPS = st.lists(
    st.sampled_from(
        [
            "Relu({})",
            "Slice({}, zero, twelve, last)",
            "Slice({}, two, huge, last)",
            "Pad({}, pads)",
            "Reshape({}, fours)",
            "AveragePool<kernel_shape=[2], strides=[2]>({})",
            "Conv({}, w)",
            "Add({}, x)",
        ]
    ),
    min_size=1,
    max_size=3,
)


def chain(steps):
    nodes = [f"t{i + 1} = {step.format(f't{i}')}" for i, step in enumerate(steps)]
    return f"""g (float[1,1,n] x) => (float[?,?,?] y) <
        int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] twelve = {{12}},
        int64[1] huge = {{9223372036854775807}}, int64[1] last = {{2}},
        int64[6] pads = {{0,0,1,0,0,1}}, int64[3] fours = {{-1,1,4}}, float[1,1,3] w = {{1,1,1}}
    > {{ t0 = Identity(x) {" ".join(nodes)} y = Identity(t{len(steps)}) }}"""


def behaviour(inference, size):
    sizes = Release.of(inference).call_at({"n": size})
    replayed = inference.replay(sizes)
    return None if replayed.fails else replayed.final_type("y")


@settings(max_examples=40)
@given(STEPS, STEPS)
def test_the_verdict_is_that_of_trying_each_size(first, second):
    old, new = (check(chain(steps)).inference for steps in (first, second))
    findings = compare(as_saved(Release.in_full(old, {}, ())), new, {})
    errors = [each for each in findings if each.severity == "error"]

    def is_broken(size):
        return behaviour(old, size) not in (None, behaviour(new, size))

    assert bool(errors) == any(map(is_broken, range(1, 41)))
    for each in errors:
        assert each.code != "undecided-change"
        assert is_broken(int(re.search(r"n=(\d+)", each.message)[1]))


def rounded(factor):
    """A model whose output has `int(n * factor)` elements, which is no formula of integers."""
    return f"""g (float[n] x) => (float[?] y) <float factor = {{{factor}}}> {{
        size = Shape(x)  real = Cast<to=1>(size)  scaled = Mul(real, factor)
        root = Sqrt(scaled)  count = Cast<to=7>(root)  y = ConstantOfShape(count) }}"""


def test_a_size_that_is_rounded_in_floats_is_compared_on_numbers(diff):
    assert "error formula-changed" in serious(diff(rounded(0.3), rounded(0.5)))
    assert diff(rounded(0.3), rounded(0.3)).status == 0


def switched(first, second):
    return f"""g (float[n] x, bool flag) => (float[?] y) <int64[1] k = {{3}}> {{ y = If(flag) <
        then_branch = first () => (float[?] p) {{ p = {first} }},
        else_branch = second () => (float[?] q) {{ q = {second} }}> }}"""


def test_each_value_of_a_flag_is_compared(diff):
    same, twice = "Relu(x)", "Concat<axis=0>(x, x)"
    assert serious(diff(switched(same, twice), switched(same, twice))) == []
    assert breaks(diff(switched(same, twice), switched(twice, same))) == [
        "output 'y' was 1 and is now 2 at n=1 and flag=1"
    ]
    narrowed = switched(same, same).replace("q = Relu(x)", "u, v = TopK(x, k)  q = Relu(x)")
    assert breaks(diff(switched(same, same), narrowed))[0].startswith("n=1 and flag=0 used to work")


def test_a_size_that_only_one_model_has_a_formula_for_is_no_break(diff):
    hidden = rounded(1.0).replace("Mul(real, factor)", "Mul(real, real)")
    assert serious(diff(hidden, relu("n"))) == ["warning undecided-change"]
    assert {*serious(diff(relu("n"), hidden))} == {"warning undecided-change"}


def test_callers_go_on_feeding_an_input_that_gains_a_default(diff):
    old = "g (float[n] x, int64[1] k) => (float[?] y) { y, at = TopK(x, k) }"
    assert serious(diff(old, old.replace("{ y,", "<int64[1] k = {3}> { y,"))) == []


def test_callers_leave_out_a_new_optional_input(diff):
    head = "g (float[n] x, optional(float[m]) more) => (float[?] y)"
    guarded = """{ has = OptionalHasElement(more)  y = If(has) <
        then_branch = a () => (float[?] p) {
            e = OptionalGetElement(more)  p = Concat<axis=0>(x, e) },
        else_branch = b () => (float[?] q) { q = Relu(x) }> }"""
    assert serious(diff(relu("n"), head + guarded)) == []
    needed = "{ e = OptionalGetElement(more)  y = Add(x, e) }"
    assert serious(diff(relu("n"), head + needed)) == ["error contract-narrowed"]


def test_a_contract_that_was_saved_with_a_step_fits_its_own_model(tmp_path):
    text = """g (float[1,1,h,w] x) => (float[1,?] y)
        <int64[4] size = {2,1,3,3}, int64[1] k = {10}> { kernel = ConstantOfShape(size)
        heat = Conv<strides=[2,2]>(x, kernel)  flat = Flatten(heat)  y, at = TopK(flat, k) }"""
    model, contract = saved(tmp_path / "model.onnx", text), tmp_path / "old.json"
    assert shapeir("contract", model, "--dim", "w=4..64:4", "-o", contract).status == 0
    assert shapeir("diff", contract, model, "--strict").status == 0


def test_a_call_leaves_out_a_default_that_the_new_model_has_dropped(diff):
    old = "g (float[n] x, float[m] unused) => (float[n] y) <float[1] unused = {0}> { y = Relu(x) }"
    assert "error contract-narrowed" in serious(diff(old, table(8)))
