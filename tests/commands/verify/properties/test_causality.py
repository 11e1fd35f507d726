import numpy as np
import pytest

import shapeir
from shapeir.errors import OptionError
from tests.notation import model

CONSTANTS = """int64[1] a1 = {1}, float low = {-1e9}, int64 zero = {0}, int64 one = {1},
    int64 two = {2}, int64 four = {4}"""
MASKS = {
    "compared": "open = GreaterOrEqual(gap, zero)  hidden = Where(open, scores, low)",
    "added": "size = Shape(gap)  full = Expand(low, size)  upper = Trilu(full, one)"
    "  hidden = Add(scores, upper)",
    "sliding": "later = Less(gap, zero)  far = Greater(gap, four)  shut = Or(later, far)"
    "  hidden = Where(shut, low, scores)",
}
CENTRED = "mean = ReduceMean(mixed, a1)  y = Sub(mixed, mean)".replace("mean =", "[mean] mean =")


def attention(mask, tail="y = Identity(mixed)", length="t", inputs=""):
    return model(f"""
        g ({inputs} float[b,{length},2] x) => (float[b,{length},2] y) <{CONSTANTS}> {{
        shape = Shape(x)  n = Gather(shape, one)  at = Range(zero, n, one)
        column = Unsqueeze(at, a1)  gap = Sub(column, at)
        keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)  {mask}
        [softmax] weights = Softmax(hidden)  mixed = MatMul(weights, x)  {tail} }}""")


def verified(source, **options):
    """Return whether causality held, and where it broke."""
    result = shapeir.verify(source, **options).verification
    (held,) = [o.agreement.agrees for o in result.properties if o.name == "causality"]
    return held, [(f.node, str(f.severity)) for f in result.findings if f.code == "future-leak"]


@pytest.mark.parametrize("length", ["t", 9])
@pytest.mark.parametrize("mask", MASKS)
def test_a_causal_mask_is_found_by_its_values(mask, length):
    assert verified(attention(MASKS[mask], length=length)) == (True, [])
    assert verified(attention(MASKS[mask], CENTRED, length)) == (False, [("mean", "warning")])


@pytest.mark.parametrize("shut", ["LessOrEqual(gap, minus)", "Greater(gap, zero)"])
def test_a_mask_that_is_off_by_one_or_transposed_leaks(shut):
    mask = f"minus = Neg(two)  shut = {shut}  hidden = Where(shut, low, scores)"
    assert verified(attention(mask)) == (False, [("softmax", "warning")])


@pytest.mark.parametrize(
    "mask",
    [
        "hidden = Identity(scores)",
        "far = Abs(gap)  shut = Greater(far, one)  hidden = Where(shut, low, scores)",
        "far = Abs(gap)  bias = Cast<to=1>(far)  hidden = Sub(scores, bias)",
    ],
)
def test_an_encoder_is_not_taken_for_causal(mask):
    assert verified(attention(mask)) == (None, [])


@pytest.mark.parametrize("length", ["t", 9])
def test_the_encoders_input_of_a_decoder_may_be_seen_whole(length):
    cross = """k = Transpose<perm=[0,2,1]>(source)  s = MatMul(mixed, k)  p = Softmax(s)
        y = MatMul(p, source)"""
    source = attention(MASKS["compared"], cross, length, f"float[b,{length},2] source,")
    assert verified(source) == (True, [])


@pytest.mark.parametrize(
    ("declared", "use"),
    [("float", "Add(scores, tgt_mask)"), ("bool", "Where(tgt_mask, low, scores)")],
)
def test_a_causal_mask_that_is_an_input_is_fed_as_a_triangle(declared, use):
    source = attention(f"hidden = {use}", inputs=f"{declared}[t,t] tgt_mask,")
    assert verified(source) == (True, [])


def test_a_cache_shows_that_a_model_is_causal():
    source = model("""g (float[b,t,2] x, float[b,p,2] past) => (float[b,t,2] y, float[b,?,2] all) {
        all = Concat<axis=1>(past, x)  keys = Transpose<perm=[0,2,1]>(all)  scores = MatMul(x, keys)
        [softmax] weights = Softmax(scores)  y = MatMul(weights, all) }""")
    assert verified(source) == (False, [("softmax", "warning")])


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("pads", "found"), [("4,0", []), ("0,4", [("conv", "error")])])
@pytest.mark.parametrize("dim", ["t", "x:2"])
def test_a_named_dim_makes_a_leak_an_error(stride, pads, found, dim):
    source = model(f"""g (float[b,1,t] x) => (float[b,1,?] y) <float[1,1,5] w = {{1,2,3,4,5}}> {{
        [conv] y = Conv<pads=[{pads}], strides=[{stride}]>(x, w) }}""")
    assert verified(source, causal=dim) == (not found, found)


def test_an_unknown_dim_is_refused():
    with pytest.raises(OptionError, match="'time' is no dim"):
        verified(attention(MASKS["compared"]), causal="time")


def test_the_attention_weights_may_be_an_output():
    source = attention(MASKS["added"])
    source.graph.output.add(name="weights")
    assert verified(source) == (True, [])


def test_a_reproducer_ends_at_the_attention_weights(tmp_path):
    source = attention(MASKS["added"].replace("full, one", "full, two"))
    (finding,) = shapeir.verify(source, causal="t", reproducer=tmp_path).findings
    piece, inputs, _ = finding.reproducer.files
    assert verified(piece, inputs=inputs, causal="t") == (False, [("softmax", "error")])


def test_real_inputs_that_are_the_same_at_each_position_do_not_clear_a_model():
    leaking, inputs = attention(MASKS["compared"], CENTRED), {"x": np.ones((1, 8, 2))}
    assert verified(leaking, inputs=inputs) == (False, [("mean", "warning")])


@pytest.mark.parametrize("peak", range(9))
def test_a_maximum_over_the_sequence_leaks_wherever_it_lies(peak):
    source = model("""g (float[1,9,1] x) => (float[1,9,1] y) {
        [top] top = ReduceMax(x)  y = Sub(x, top) }""")
    x = np.linspace(0, 1, 9, dtype=np.float32).reshape(1, 9, 1)
    x[0, peak] = 2
    held, found = verified(source, causal="x:1", inputs={"x": x})
    assert (held, len(found)) == (False, 1)
