import numpy as np
import pytest

import shapeir
from shapeir.errors import OptionError
from tests.notation import model

CONSTANTS = """int64[1] a1 = {1}, int64[1] a2 = {2}, float one = {1}, float low = {-1e9},
    int64 zero = {0}, int64 step = {1}, float[2,2,3] w = {1,2,3,4,5,6,6,5,4,3,2,1}"""
COUNT = "shape = Shape(x)  n = Gather(shape, step)  at = Range(zero, n, step)"
KEYS = "k = Unsqueeze(m, a1)"
HIDING = {
    "int64[B,T] attention_mask": "f = Cast<to=1>(attention_mask)  g = Sub(one, f)  m = Mul(g, low)"
    f"  {KEYS}  hidden = Add(scores, k)",
    "bool[B,T] mask": f"m = Identity(mask)  {KEYS}  hidden = Where(k, low, scores)",
    "bool[B,T] padding_mask": f"m = Not(padding_mask)  {KEYS}  hidden = Where(k, low, scores)",
    "bool[B,T] input_2": f"m = Identity(input_2)  {KEYS}  hidden = Where(k, scores, low)",
    "float[B,1,T] mask": "hidden = Add(scores, mask)",
    "bool[B,T,T] attn_mask": "hidden = Where(attn_mask, scores, low)",
    "int64[B] sizes": f"{COUNT}  ends = Unsqueeze(sizes, a1)  m = Less(at, ends)  {KEYS}"
    "  hidden = Where(k, scores, low)",
}


def encoder(mask, tail="y = Identity(mixed)", output="B,T,2", sizes=("b", "t")):
    text = f"""g (float[B,T,2] x, {mask}) => (float[{output}] y) <{CONSTANTS}> {{
        keys = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, keys)  {HIDING[mask]}
        weights = Softmax(hidden)  mixed = MatMul(weights, x)  {tail} }}"""
    return model(text.replace("[B", f"[{sizes[0]}").replace(",T", f",{sizes[1]}"))


def leaks(source, **options):
    found = shapeir.verify(source, **options).verification.findings
    return [(f.node, str(f.severity)) for f in found if f.code == "padding-leak"]


def outcomes(source, **options):
    found = shapeir.verify(source, **options).verification.properties
    return {o.name: o.agreement.agrees for o in found if "padding" in o.name}


@pytest.mark.parametrize("sizes", [("b", "t"), (1, 9)])
@pytest.mark.parametrize("mask", HIDING)
def test_each_kind_of_mask_is_found_and_fed_as_the_model_reads_it(mask, sizes):
    assert outcomes(encoder(mask, sizes=sizes)) == {"padding": True}
    pooled = encoder(mask, "[pool] y = ReduceMean<keepdims=0>(mixed, a1)", "B,2", sizes)
    assert leaks(pooled) == [("pool", "warning")]


def test_a_count_of_the_padding_leaks_though_its_values_do_not():
    tail = """k3 = Unsqueeze(f, a2)  real = Mul(mixed, k3)
        [pool] y = ReduceMean<keepdims=0>(real, a1)"""
    assert leaks(encoder("int64[B,T] attention_mask", tail, "B,2")) == [("pool", "warning")]


@pytest.mark.parametrize("sizes", [("b", "t"), (1, 16)])
def test_a_subsampled_output_is_compared_at_its_real_frames(sizes):
    tail = "c = Transpose<perm=[0,2,1]>(mixed)  y = Conv<strides=[2]>(c, w)"
    assert outcomes(encoder("bool[B,T] mask", tail, "B,2,?", sizes)) == {"padding": True}


def test_a_convolution_over_the_padding_leaks():
    tail = "c = Transpose<perm=[0,2,1]>(mixed)  [conv] y = Conv<strides=[2], pads=[1,1]>(c, w)"
    assert leaks(encoder("bool[B,T] mask", tail, "B,2,?")) == [("conv", "warning")]


def test_real_inputs_are_padded_too():
    source = encoder("bool[B,T] mask", "[pool] y = ReduceMax<keepdims=0>(mixed, a1)", "B,2")
    x = np.arange(36, dtype=np.float32).reshape(2, 9, 2) / 9 - 2
    inputs = {"x": x, "mask": np.zeros((2, 9), bool)}
    assert leaks(source, inputs=inputs) == [("pool", "warning")]
    assert outcomes(encoder("bool[B,T] mask"), inputs=inputs) == {"padding": True}


def test_a_named_mask_makes_a_leak_an_error():
    source = model(f"""g (float[b,t,2] x, float[b,t] present) => (float[b,2] y) <{CONSTANTS}> {{
        k = Unsqueeze(present, a2)  real = Mul(x, k)  [pool] y = ReduceMean<keepdims=0>(real, a1)
    }}""")
    assert leaks(source) == []
    assert leaks(source, mask="present") == [("pool", "error")]
    with pytest.raises(OptionError, match="did you mean 'present'"):
        leaks(source, mask="presnt")


@pytest.mark.parametrize(
    "inputs", ["float[b,3,h,w] x, float[b,1,h,w] mask", "float[b,6] x, float[b,6] mask"]
)
def test_a_mask_of_pixels_or_of_features_is_not_padding(inputs):
    source = model(
        f"g ({inputs}) => (float y) {{ s = Add(x, mask)  y = ReduceSum<keepdims=0>(s) }}"
    )
    assert outcomes(source) == {"padding": None}


def decoder(positions, padding="open = And(earlier, k)"):
    inputs = ", int64[b,t] position_ids" * ("position_ids" in positions)
    return model(f"""
        g (float[b,t,2] x, int64[b,all] attention_mask, float[b,p,2] past{inputs})
            => (float[b,t,2] y, float[b,?,2] present) <{CONSTANTS}> {{
        {COUNT}  old = Shape(past)  start = Gather(old, step)  end = Add(start, n)
        new = Range(start, end, step)  every = Range(zero, end, step)
        {positions}  number = Cast<to=1>(place)  wave = Sin(number)  h = Add(x, wave)
        present = Concat<axis=1>(past, h)
        keys = Transpose<perm=[0,2,1]>(present)  scores = MatMul(h, keys)
        column = Unsqueeze(new, a1)  earlier = LessOrEqual(every, column)
        m = Cast<to=9>(attention_mask)  {KEYS}  {padding}  hidden = Where(open, scores, low)
        [softmax] weights = Softmax(hidden)  y = MatMul(weights, present) }}""")


GIVEN_POSITIONS = "place = Unsqueeze(position_ids, a2)"


def test_a_decoder_with_position_ids_may_be_padded_on_either_side():
    assert outcomes(decoder(GIVEN_POSITIONS)) == {"padding": True, "left padding": True}


def test_the_dim_of_a_mask_may_be_named_like_a_sum():
    source = decoder(GIVEN_POSITIONS)
    source.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "cached + new"
    assert outcomes(source) == {"padding": True, "left padding": True}


def test_only_padding_on_the_left_shows_that_a_decoder_ignores_its_mask():
    source = decoder(GIVEN_POSITIONS, "any = Or(k, earlier)  open = And(earlier, any)")
    assert outcomes(source) == {"padding": True, "left padding": False}
    assert leaks(source) == [("softmax", "warning")]


def test_padding_in_the_cache_is_tested():
    only_new = "cached = Less(every, start)  any = Or(k, cached)  open = And(earlier, any)"
    assert leaks(decoder(GIVEN_POSITIONS, only_new)) == [("softmax", "warning")]


def test_a_decoder_that_counts_positions_itself_gets_an_info_with_the_remedy():
    result = shapeir.verify(decoder("place = Unsqueeze(new, a1)"), mask="attention_mask")
    (found,) = [f for f in result.verification.findings if f.code == "padding-leak"]
    assert str(found.severity) == "info"
    assert "position_ids" in found.help


@pytest.mark.parametrize("sizes", ["b,t", "1,16"])
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("at = ArgMax<axis=1>(ids)", []),
        (
            "real = Greater(ids, zero)  ones = Cast<to=7>(real)  n = ReduceSum(ones, a1)"
            "  at = Sub(n, step)",
            [],
        ),
        ("size = Shape<end=1>(ids)  last = Expand(end, size)  at = Unsqueeze(last, a1)", ["pick"]),
    ],
)
def test_pooling_by_token_id_is_no_leak(place, expected, sizes):
    table = ",".join(map(str, range(1, 41)))
    source = model(f"""g (int64[{sizes}] ids, int64[{sizes}] attention_mask) => (y)
        <{CONSTANTS}, int64 end = {{-1}}, float[40,1] table = {{{table}}}> {{
        x = Gather(table, ids)  f = Cast<to=1>(attention_mask)  m = Unsqueeze(f, a2)
        h = Add(x, m)  {place}  [pick] y = GatherND<batch_dims=1>(h, at) }}""")
    assert [node for node, _ in leaks(source)] == expected
