import numpy as np
import pytest

import shapeir
from shapeir.errors import OptionError
from tests.notation import model

RANDOM = np.random.default_rng(0)


def weights(name, *shape):
    values = ", ".join(f"{value:.2f}" for value in RANDOM.normal(0, 0.5, shape).ravel())
    return f"float[{','.join(map(str, shape))}] {name} = {{{values}}}"


def verified(text, **options):
    """Return the findings about the state, and what its test showed."""
    report = shapeir.verify(model(text), **options)
    (outcome,) = (one for one in report.verification.properties if one.name == "state")
    return [found for found in report.findings if found.code == "state-mismatch"], outcome


def holds(text, **options):
    findings, outcome = verified(text, **options)
    assert (findings, outcome.reason) == ([], None)
    return outcome


def breaks_at(text, **options):
    (finding,), _ = verified(text, **options)
    return finding.node


def decoder(start="before", kept="keys", inputs="", more="", names=("seen", "longer")):
    """One head of attention, with a cache whose names say nothing."""
    cache, returned = names
    return f"""g (float[b,n,4] x, float[b,past,4] {cache} {inputs})
        => (float[b,n,4] y, float[b,?,4] {returned})
        <{weights("table", 40, 4)}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{1}},
         float low = {{-1e9}}> {{
        old = Shape({cache})  before = Gather(old, one)  new = Shape(x)  count = Gather(new, one)
        total = Add(before, count)  stop = Add({start}, count)
        [places] places = Range({start}, stop, one)  rows = Gather(table, places)  q = Add(x, rows)
        [join] keys = Concat<axis=1>({cache}, q)  {returned} = Identity({kept})
        turned = Transpose<perm=[0,2,1]>(keys)  raw = MatMul(q, turned)
        asking = Range(before, total, one)  column = Unsqueeze(asking, last)
        asked = Range(zero, total, one)  visible = LessOrEqual(asked, column)
        {more or "open = Identity(visible)"}  scores = Where(open, raw, low)
        shares = Softmax<axis=-1>(scores)  y = MatMul(shares, keys) }}"""


def recurrent(outputs="y, h1, c1", direction="forward", count=1, names="hn, cn"):
    state = f"float[{count},b,3]"
    first, second = names.split(", ")
    return f"""g (float[t,b,2] x, {state} h0, {state} c0)
        => (float[t,{count},b,3] y, {state} {first}, {state} {second})
        <{weights("w", count, 12, 2)}, {weights("r", count, 12, 3)}> {{
        [lstm] {outputs} = LSTM<hidden_size=3, direction="{direction}">(x, w, r, , , h0, c0)
        {first} = Identity(h1)  {second} = Identity(c1) }}"""


def convolution(stride=1, kept="joined", start=-2, end=1 << 62, time="t"):
    return f"""g (float[b,2,{time}] x, float[b,2,2] cache) => (float[b,2,?] y, float[b,2,2] rest)
        <{weights("w", 2, 2, 2 + stride)}, int64[1] start = {{{start}}}, int64[1] end = {{{end}}},
         int64[1] axis = {{2}}> {{
        [join] joined = Concat<axis=2>(cache, x)  y = Conv<strides=[{stride}]>(joined, w)
        rest = Slice({kept}, start, end, axis) }}"""


def test_a_cache_is_found_by_its_use():
    outcome = holds(decoder())
    assert outcome.guessed == "'longer' feeds 'seen'"
    assert outcome.how == "in pieces of 5, 1, 2 and 9"


def test_positions_that_ignore_the_cache():
    assert breaks_at(decoder(start="zero")) == "places"


def test_a_cache_that_comes_back_without_the_past():
    assert breaks_at(decoder(kept="q", names=("past_k", "present_k"))) == "places"


def test_a_mask_spans_the_cache_and_the_new_tokens():
    more = "real = Cast<to=9>(mask)  wide = Unsqueeze(real, last)  open = And(visible, wide)"
    holds(decoder(inputs=", int64[b,all] mask", more=more))


def test_an_offset_counts_the_earlier_pieces():
    holds(decoder(start="offset", inputs=", int64 offset"))


def test_the_flag_of_a_merged_decoder_is_set_after_the_first_piece():
    text = decoder(start="first", inputs=", bool use_cache_branch").replace(
        "total = Add",
        """first = If<then_branch = a () => (int64 p) { p = Identity(before) },
        else_branch = e () => (int64 z) { z = Identity(zero) }>(use_cache_branch)  total = Add""",
    )
    holds(text)


def test_an_input_without_the_time_stays_the_same():
    text = decoder(inputs=", float[b,source,4] encoder_states").replace(
        "q = Add(x, rows)", "m = ReduceSum(encoder_states, last)  q = Sum(x, rows, m)"
    )
    holds(text)


def test_recurrent_states():
    holds(recurrent())
    assert holds(recurrent(names="second, first")).guessed.startswith("'second' feeds 'h0'")
    assert breaks_at(recurrent(outputs="y, c1, h1")) == "lstm"


def test_a_recurrent_model_that_returns_only_its_states():
    holds(recurrent().replace("float[t,1,b,3] y, ", ""))
    assert breaks_at(recurrent(outputs="y, c1, h1").replace("float[t,1,b,3] y, ", "")) == "lstm"


@pytest.mark.parametrize(("stride", "pieces"), [(1, "5, 1, 2 and 9"), (3, "15, 3, 6 and 27")])
def test_pieces_are_whole_strides(stride, pieces):
    assert holds(convolution(stride)).how == f"in pieces of {pieces}"
    assert breaks_at(convolution(stride, start=-3, end=-1)) == "join"


def test_pieces_are_long_enough_to_fill_the_state():
    assert (
        holds(convolution(kept="x").replace("rest", "new_cache")).how
        == "in pieces of 10, 2, 4 and 18"
    )


def test_a_state_that_is_never_written():
    assert breaks_at(convolution(kept="cache")) == "join"


def test_real_inputs_are_cut():
    inputs = {"x": np.ones((3, 2, 6), np.float32), "cache": np.ones((3, 2, 2), np.float32)}
    (finding,), _ = verified(convolution(kept="cache"), inputs=inputs)
    assert "b=3" in finding.message


POOLED = """g (float[?,?] x, float[?,1] state) => (float[?,1] y, float[?,1] new_state) {
    mean = ReduceL2(x, axis)  new_state = Add(mean, state)  y = Tanh(new_state) }""".replace(
    ") {", ") <int64[1] axis = {1}> {"
)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (convolution(time="8"), "a chunk of a static size"),
        (recurrent(direction="bidirectional", count=2), "'y' depends on later positions"),
        (recurrent().replace(", float[1,b,3] cn", ""), "no output is known to feed 'c0'"),
        (POOLED, "each call gives one result"),
        ("g (float[b,t] x) => (float[b,t] y) { y = Relu(x) }", "no output seems to be fed back"),
    ],
)
def test_why_it_does_not_apply(text, reason):
    findings, outcome = verified(text)
    assert not findings
    assert reason in outcome.reason


def test_named_states_override_the_guess():
    assert holds(recurrent(), state="*n=*0").guessed is None
    (finding,), _ = verified(recurrent(), state=["hn=c0", "cn=h0"])
    assert finding.severity == "error"


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("hn", "write it like OUTPUT=INPUT"),
        ("hm=h0", "the model has no output 'hm'"),
        ("hn=h", "the model has no input 'h'"),
        ("*n=h0", "need the same number of"),
        ("y=h0", "cannot feed 'y'"),
        (["hn=h0", "cn=h0"], "one output feeds one input"),
    ],
)
def test_names_that_do_not_fit(state, message):
    with pytest.raises(OptionError, match=message):
        verified(recurrent(), state=state)


def test_a_fused_cache_is_given_its_lengths():
    blocks = ", ".join(map(str, RANDOM.integers(0, 256, 32 * 16)))
    text = f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[1,n,32] x, float[1,2,past,16] past_key, float[1,2,past,16] past_value,
           int32[1] seqlens_k, int32 total_sequence_length)
        => (float[1,n,32] y, float[1,2,?,16] present_key, float[1,2,?,16] present_value)
        <uint8[32,1,16] w = {{{blocks}}}, {weights("scales", 32)}> {{
        mixed, present_key, present_value = com.microsoft.GroupQueryAttention
            <num_heads=2, kv_num_heads=2>
            (x, x, x, past_key, past_value, seqlens_k, total_sequence_length)
        y = com.microsoft.MatMulNBits<K=32, N=32, bits=4, block_size=32, accuracy_level=4>
            (mixed, w, scales) }}"""
    holds(text)
