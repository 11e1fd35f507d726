import os
from collections import Counter

import pytest

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import value_ranges
from shapeir.analysis.rows import follow_rows
from tests.analysis.rows.random_models import HEADER, ints, random_model, rows_agree
from tests.notation import check

ROWS = """n = Shape<end=1>(x) count = Squeeze(n) zero = Constant<value_int=0>()
one = Constant<value_int=1>() rows = Range(zero, count, one)"""
FLAT = f"""{ROWS} t = Shape<start=1,end=2>(x) length = Squeeze(t) starts = Mul(rows, length)
best = ArgMax<axis=1, keepdims=0>(m) s = {ints(-1, 4)} flat = Reshape(x, s)"""
FOUND = "low = Constant<value_float=0.0>() c = Greater(m, low) at = NonZero(c)"
TIME_FIRST = "t = Transpose<perm=[1,0,2]>(x)"
PLACES = f"""{FLAT} all = Mul(count, length) p = Range(zero, all, one) z = Shape(m)
places = Reshape(p, z)"""


def table(numbers):
    return f"table = Constant<value=float[{len(numbers)},1] {{{str(numbers)[1:-1]}}}>()"


RISING, ZEROS = table([*range(64)]), table([0] * 64)
FIRST_ROWS = f"n = Shape<end=1>(x) o = {ints(0)} part = Slice(table, o, n, o)"

INDEPENDENT = {
    "flat indices from a TopK": f"{FLAT} k = {ints(1)} v, top = TopK(m, k) "
    "u = Unsqueeze(starts, k) i = Add(top, u) y = Gather(flat, i)",
    "flat indices of the last token": f"{FLAT} low = Constant<value_float=0.0>() "
    f"c = Greater(m, low) f = Cast<to=7>(c) k = {ints(1)} sum = ReduceSum<keepdims=0>(f, k) "
    "l = Sub(sum, one) w = Mod(l, length) i = Add(starts, w) y = Gather(flat, i)",
    "positions that start again in each row": f"{PLACES} own = Mod(places, length) "
    "f = Cast<to=1>(own) y = Add(m, f)",
    "row numbers from a division": f"{PLACES} r = Div(places, length) y = Gather(m, r)",
    "a map over a sequence of steps": "s = SplitToSequence<axis=1, keepdims=0>(x) "
    "q = SequenceMap<body=b (float[?,4] v) => (float[?,4] w) { w = Softmax(v) }>(s) "
    "y = ConcatFromSequence<axis=1, new_axis=1>(q)",
    "merged and split again": f"{TIME_FIRST} f = Flatten<axis=2>(t) g = Softmax(f) s = Shape(t) "
    "u = Reshape(g, s) y = Transpose<perm=[1,0,2]>(u)",
    "cut by a Reshape and put back": f"{TIME_FIRST} s = Shape(x) c = Reshape(t, s) g = Softmax(c) "
    "z = Shape(t) y = Reshape(g, z)",
    "two copies of the batch": "d = Concat<axis=0>(x, x) e = Exp(d) "
    "a, b = Split<num_outputs=2>(e) y = Sub(a, b)",
    "a token for each row": f"n = Shape<end=1>(x) r = {ints(1, 4)} s = Concat<axis=0>(n, r) "
    "w = Constant<value=float[4] {1,2,3,4}>() c = Expand(w, s) y = Concat<axis=1>(c, x)",
    "flat indices that are looked up in a row": f"{FLAT} places = Range(zero, length, one) "
    "back = Neg(best) own = Gather(places, back) i = Add(starts, own) y = Gather(flat, i)",
    "masked_scatter": f"{FOUND} i = Transpose(at) v = GatherND(x, i) k = {ints(2)} s = Shape(x) "
    "u = Unsqueeze(c, k) e = Expand(u, s) g = NonZero(e) j = Transpose(g) n = Shape<end=1>(j) "
    f"l = {ints(-1)} w = Reshape(v, l) o = {ints(0)} p = Slice(w, o, n) y = ScatterND(x, j, p)",
    "flat indices within the row": f"{FLAT} i = Add(starts, best) y = Gather(flat, i)",
    "flat indices that wrap": f"{FLAT} b = Sub(best, one) w = Mod(b, length) i = Add(starts, w) "
    "y = Gather(flat, i)",
    "tuples of indices": f"{ROWS} k = {ints(1)} r = Unsqueeze(rows, k) best = ArgMax<axis=1>(m) "
    "i = Concat<axis=1>(r, best) y = GatherND(x, i)",
    "a masked assignment": f"{FOUND} i = Transpose(at) v = GatherND(x, i) w = Softmax(v) "
    "y = ScatterND(x, i, w)",
    "a masked fill": f"{FOUND} i = Transpose(at) f = Cast<to=7>(c) g = Flatten<axis=0>(f) "
    f"k = {ints(1)} n = ReduceSum<keepdims=0>(g, k) w = Expand(low, n) y = ScatterND(m, i, w)",
    "tokens routed to an expert": f"{FOUND} k = Constant<value_int=0>() i = Gather(at, k) "
    f'v = Gather(x, i) e = {ints(1)} j = Unsqueeze(i, e) y = ScatterND<reduction="add">(x, j, v)',
    "zeros in one branch": "t = Shape<start=1,end=2>(x) s = Shape(m) e = ConstantOfShape(s) "
    f"h = {ints(2)} c = Greater(t, h) y = If(c) <then_branch=p () => (a) {{ a = Identity(e) }}, "
    "else_branch=q () => (u) { u = Neg(m) }>",
    "an Einsum": 'y = Einsum<equation="btd,bt->bd">(x, m)',
    "a sequence of steps": "s = SplitToSequence<axis=1, keepdims=0>(x) "
    "k = Constant<value_int=-1>() y = SequenceAt(s, k)",
    "a scan over time": "y, z = Scan<num_scan_inputs=1, scan_input_axes=[1], body=b (a, v) => "
    f"(c, d) {{ k = {ints(1)} w = ReduceSum(v, k) c = Add(a, w) d = Neg(c) }}>(m, x)",
}
MIXING = {
    "flat indices with no offset": f"{FLAT} [it] y = Gather(flat, best)",
    "a table of positions along the batch": f"{RISING} {FIRST_ROWS} [it] y = Add(m, part)",
    "positions that run on through the batch": f"{PLACES} f = Cast<to=1>(places) g = Sin(f) "
    "[it] y = Mul(m, g)",
    "a lookup by the number of a row": f"{ROWS} {RISING} e = Gather(table, rows) "
    "[it] y = Add(m, e)",
    "rows sorted and left so": f"k = {ints(1)} l = ReduceSum<keepdims=0>(m, k) "
    "n = Shape<end=1>(x) [it] a, i = TopK(l, n) y = Gather(x, i)",
    "rows moved by a Pad": f"p = {ints(1, 0, -1, 0)} [it] y = Pad(m, p)",
    "a mean over the batch": f"k = {ints(0)} [it] a = ReduceMean(x, k) y = Sub(x, a)",
    "a Reshape in place of a Transpose": f"{TIME_FIRST} s = Shape(x) [it] c = Reshape(t, s) "
    "y = Add(c, x)",
    "the first row for all": f"k = {ints(0)} [it] r = Gather(x, k) s = Shape(x) y = Expand(r, s)",
    "rows in reverse": f"a = {ints(-1)} b = {ints(-99)} k = {ints(0)} "
    "[it] r = Slice(x, a, b, k, a) y = Add(r, x)",
    "all pairs of rows": "t = Transpose(m) [it] y = MatMul(m, t)",
    "an index of -1": f"{FLAT} b = Sub(best, one) i = Add(starts, b) [it] y = Gather(flat, i)",
    "a division by the batch size": "n = Shape<end=1>(x) f = Cast<to=1>(n) [it] y = Div(x, f)",
    "a branch by all the data": "[it] a = ReduceSum<keepdims=0>(m) l = Constant<value_float=0.0>() "
    "c = Greater(a, l) y = If(c) <then_branch=p () => (t) { t = Neg(x) }, "
    "else_branch=q () => (e) { e = Identity(x) }>",
    "mixing in a loop": f'k = {ints(0)} n = Constant<value_int=2>() y = Loop(n, "", x) <body=p '
    "(int64 i, bool c, v) => (bool d, w) { d = Identity(c) [it] a = ReduceMax(v, k) "
    "w = Sub(v, a) }>",
}
UNDECIDED = {
    "flat indices of a last token, which an empty mask would not have": f"{FLAT} "
    "low = Constant<value_float=-99.0>() c = Greater(m, low) f = Cast<to=7>(c) "
    f"k = {ints(1)} sum = ReduceSum<keepdims=0>(f, k) l = Sub(sum, one) i = Add(starts, l) "
    "y = Gather(flat, i)",
    "a buffer of zeros for the largest batch": f"{ZEROS} {FIRST_ROWS} y = Add(m, part)",
    "row numbers that cancel as floats": f"{PLACES} f = Cast<to=1>(places) g = Sub(f, f) "
    "y = Add(m, g)",
    "offsets that are added as floats": f"{FLAT} f = Cast<to=1>(starts) g = Cast<to=1>(best) "
    "h = Add(f, g) i = Cast<to=7>(h) y = Gather(flat, i)",
    "rows sorted and scattered back": f"k = {ints(1)} l = ReduceSum<keepdims=0>(m, k) "
    "n = Shape<end=1>(x) a, i = TopK(l, n) s = Gather(x, i) j = Unsqueeze(i, k) "
    "y = ScatterND(x, j, s)",
    "rows sorted and put back": f"k = {ints(1)} l = ReduceSum<keepdims=0>(m, k) "
    "n = Shape<end=1>(x) a, i = TopK(l, n) s = Gather(x, i) b, j = TopK<largest=0>(i, n) "
    "y = Gather(s, j)",
    "a batch in two chunks": "a, b = Split<num_outputs=2>(x) y = Concat<axis=0>(a, b)",
    "a loop over the rows": f'{ROWS} y = Loop(count, "") <body=p (int64 i, bool c) => (bool d, w) '
    "{ d = Identity(c) w = Gather(x, i) }>",
}

LONG = f"t = Shape<start=1,end=2>(x) h = {ints(2)} c = Greater(t, h)"
DIFFERING = {
    "a remainder of positions that fall below 0": f"{PLACES} falling = Sub(length, places) "
    "own = Mod<fmod=1>(falling, length) f = Cast<to=1>(own) y = Add(m, f)",
    "flat indices of a last token that may be missing": f"{FLAT} "
    "low = Constant<value_float=9.0>() c = Greater(m, low) f = Cast<to=7>(c) "
    f"k = {ints(1)} sum = ReduceSum<keepdims=0>(f, k) l = Sub(sum, one) i = Add(starts, l) "
    "y = Gather(flat, i)",
    "a map that sums each step over the batch": "s = SplitToSequence<axis=1, keepdims=0>(x) "
    "q = SequenceMap<body=b (float[?,4] v) => (float[?,4] w) { w = Softmax<axis=0>(v) }>(s) "
    "y = ConcatFromSequence<axis=1, new_axis=1>(q)",
    "time moved by the batch size": f"{ROWS} z = {ints(0)} k = Sub(n, one) g = Neg(k) "
    'p = Concat<axis=0>(z, k, z, g) y = Pad<mode="edge">(m, p)',
    "a branch with one row more": f"{ROWS} {LONG} b = Add(n, one) s = Concat<axis=0>(b, t) "
    "e = ConstantOfShape(s) y = If(c) <then_branch=p () => (a) { a = Identity(e) }, "
    "else_branch=q () => (u) { u = Neg(m) }>",
    "an element with one row more": f"{ROWS} {LONG} b = Add(n, one) s = Concat<axis=0>(b, t) "
    "e = ConstantOfShape(s) q = SequenceConstruct(m, e) y = SequenceAt(q, one)",
}


def verdict(text):
    inference = check(text, passes="shape-inference").inference
    assert not inference.fails, inference.findings
    ranges = Analyses.of(inference).get(value_ranges)
    return follow_rows(inference, inference.dims["batch"], ranges.of)


def graph(body):
    return f"{HEADER} {body} }}"


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_proven_so(name):
    assert rows_agree(graph(INDEPENDENT[name]))
    assert verdict(graph(INDEPENDENT[name])).independent is True


@pytest.mark.parametrize("name", MIXING)
def test_mixing_is_found_where_it_starts(name):
    assert rows_agree(graph(MIXING[name])) is False
    found = verdict(graph(MIXING[name]))
    assert (found.independent, found.node.key) == (False, "it")
    assert found.path[0] in (("x", 0), ("m", 0))


@pytest.mark.parametrize("name", DIFFERING)
def test_rows_that_differ_from_single_runs_get_no_proof(name):
    assert rows_agree(graph(DIFFERING[name])) is False
    assert verdict(graph(DIFFERING[name])).independent is not True


@pytest.mark.parametrize("name", UNDECIDED)
def test_what_may_be_undone_is_no_alarm(name):
    assert rows_agree(graph(UNDECIDED[name]))
    assert verdict(graph(UNDECIDED[name])).independent is None


def test_mixing_that_reaches_no_output_is_harmless():
    assert verdict(graph("a = Softmax<axis=0>(x) s = Shape(a) y = Reshape(x, s)")).independent


@pytest.mark.parametrize(("carried", "independent"), [("b", True), ("u", None)])
def test_a_sequence_in_a_loop_holds_rows_only_if_they_are_carried_on(carried, independent):
    body = f"""k = Constant<value_int=2>() e = SequenceEmpty()
    w = Constant<value=float[1,1] {{1}}>()
    r, y = Loop(k, "", e) <body=p (int64 i, bool c, v) => (bool d, o, z) {{
        d = Identity(c) u = SequenceInsert(v, w) b = SequenceInsert(v, m) o = Identity({carried})
        first = Constant<value_int=0>() z = SequenceAt(b, first) }}>"""
    assert verdict(graph(body)).independent is independent


@pytest.mark.parametrize(
    ("kind", "read", "independent"),
    [
        ("seq(float[batch,4])", "SequenceAt(q, first)", None),
        ("optional(float[batch,4])", "OptionalGetElement(q)", None),
        ("optional(float[3,4])", "OptionalGetElement(q)", True),
    ],
)
def test_an_input_that_is_no_tensor_may_hold_the_batch(kind, read, independent):
    text = f"""g (float[batch,4] x, {kind} q) => (y) <int64 first = {{0}}, int64[1] a = {{0}}> {{
        e = {read} s = ReduceSum(e, a) y = Add(x, s) }}"""
    assert check(text).batch.independent is independent


def test_random_numbers_do_not_mix_rows():
    on = "t = Constant<value=bool {1}>()"
    assert verdict(graph(f'{on} y = Dropout(x, "", t)')).independent


def test_an_operator_without_axes_is_in_the_way():
    found = verdict(graph("[it] y = local.Unknown(x)"))
    assert (found.independent, found.node.key) == (None, "it")


def test_the_path_follows_the_axis():
    found = verdict(graph(f"{TIME_FIRST} y = Softmax<axis=1>(t)"))
    assert found.path == (("x", 0), ("t", 1))


@pytest.mark.parametrize(("given", "independent"), [("0..5", True), ("0..6", None), (None, None)])
def test_flat_indices_from_an_input_need_a_range(given, independent):
    text = f"""g (float[batch,6] x, int64[batch] last) => (y) {{ {ROWS} s = {ints(-1)}
        six = Constant<value_int=6>() starts = Mul(rows, six) i = Add(starts, last)
        flat = Reshape(x, s) y = Gather(flat, i) }}"""
    assert check(text, value={"last": given} if given else {}).batch.independent is independent


def test_no_proof_is_false_on_random_graphs():
    seeds = range(3000 if os.environ.get("SHAPEIR_LONG") else 100)
    outcomes = Counter()
    for text in map(random_model, seeds):
        outcome = (rows_agree(text), verdict(text).independent)
        assert outcome != (False, True), text
        outcomes[outcome] += 1
    assert outcomes[True, True] > 0.4 * len(seeds)
    assert outcomes[False, False] > 0.1 * len(seeds)
    # A later node can overwrite or cut away all that was mixed.
    assert outcomes[True, False] < 0.05 * len(seeds)
