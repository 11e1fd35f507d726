import numpy as np
import pytest
from onnx import numpy_helper

from tests.notation import check, model
from tests.oracle import data, run

CODES = {"traced-size", "mask-ignores-cache", "softmax-flattens", "training-mode"}
NUMBERS = ", ".join(
    [f"int64 n{n} = {{{n}}}, int64[1] v{n} = {{{n}}}" for n in (0, 1, 2, 3, 4, 11, 12)]
    + ["int64 last = {-1}, int64[1] back = {-1}, int64[1] end = {9223372036854775807}"]
)


def graph(body, inputs="float[batch,seq,4] x", constants="", outputs="float[] y"):
    return f"g ({inputs}) => ({outputs}) <{NUMBERS}{constants and ', '}{constants}> {{ {body} }}"


def suspected(text, opset=21, **options):
    report = check(text, opset, **options)
    assert report.ok, report.findings
    return [finding for finding in report.findings if finding.code in CODES]


def warning(text, opset=21, **options):
    (found,) = suspected(text, opset, **options)
    assert found.node == "here"
    return found


ATTEND = "k = Transpose<perm=[0,2,1]>(x) s = MatMul(x, k) a = MatMul(s, x)"
LENGTH = "n = Shape<start=1, end=2>(x)"
CUTS = {
    "slice": "[here] y = Slice(x, v0, v12, v1)",
    "slice of the last step": "[here] y = Slice(x, v11, v12, v1)",
    "slice backwards": "[here] y = Slice(x, v11, v0, v1, back)",
    "gather": "[here] y = Gather<axis=1>(x, n11)",
    "gather of a range": "i = Range(n0, n12, n1) [here] y = Gather<axis=1>(x, i)",
    "gather nd": "t = Transpose<perm=[1,0,2]>(x) [here] y = GatherND(t, v11)",
    "split": f"{LENGTH} r = Sub(n, v12) p = Concat<axis=0>(v12, r) "
    "[here] y, rest = Split<axis=1>(x, p)",
    "negative pad": f"{LENGTH} r = Sub(v12, n) p = Concat<axis=0>(v0, r) "
    '[here] y = Pad(x, p, "", v1)',
    "after attention": f"{ATTEND} [here] y = Gather<axis=1>(a, n11)",
    "after a merge and a split": "s = Shape(x) f = Flatten<axis=2>(x) a = Tanh(f) "
    "b = Reshape(a, s) [here] y = Gather<axis=1>(b, n11)",
    "after a recurrent layer": "t = Transpose<perm=[1,0,2]>(x) d = Concat<axis=0>(v1, v4, v4) "
    "w = ConstantOfShape(d) h = RNN<hidden_size=4>(t, w, w) [here] y = Gather(h, n11)",
}


@pytest.mark.parametrize("name", CUTS)
def test_a_fixed_cut_is_suspected_and_does_ignore_the_rest(name):
    text = graph(CUTS[name])
    assert "right at seq=12 and wrong at seq=24" in warning(text).message
    if name != "after attention":
        x = data(2, 24, 4)
        short, long = (run(model(text), {"x": x[:, :length]})["y"] for length in (12, 24))
        np.testing.assert_array_equal(short, long)


def test_a_slice_with_attributes_is_suspected():
    assert warning(graph("[here] y = Slice<starts=[0], ends=[12], axes=[1]>(x)"), opset=9)


def test_an_unrolled_loop_gets_one_warning_at_its_last_step():
    steps = "a = Gather<axis=1>(x, n0) b = Gather<axis=1>(x, n1) [here] c = Gather<axis=1>(x, n2)"
    assert "right at seq=3 " in warning(graph(f"{steps} y = Sum(a, b, c)")).message


def test_the_marks_hold_the_path_of_the_axis():
    text = graph("t = Transpose<perm=[1,0,2]>(x) a = Tanh(t) [here] y = Gather(a, n11)")
    assert warning(text).marks == (("x", 1), ("t", 0), ("a", 0))


def test_the_sizes_are_those_of_the_input():
    body = "p = MaxPool<kernel_shape=[2], strides=[2]>(x) [here] y = Gather<axis=2>(p, n11)"
    assert "right at T=25 and wrong at T=50" in warning(graph(body, "float[batch,4,T] x")).message


@pytest.mark.parametrize(("other", "count"), [("n0", 1), ("last", 0)])
def test_a_cut_in_a_branch_is_suspected_unless_the_other_branch_uses_the_rest(other, count):
    body = f"""y = If(c) <then_branch = t () => (float[] a) {{ a = Gather<axis=1>(x, n11) }},
      else_branch = e () => (float[] b) {{ b = Gather<axis=1>(x, {other}) }}>"""
    assert len(suspected(graph(body, "float[batch,seq,4] x, bool c"))) == count


def test_a_cut_inside_a_function_is_suspected():
    function = """<domain: "local", opset_import: ["" : 21]>
      Last (a) => (b) { i = Constant<value_int=11>() b = Gather<axis=1>(a, i) }"""
    assert suspected(graph("y = local.Last(x)") + function)


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather<axis=1>(x, n0)",
        "y = Gather<axis=1>(x, last)",
        "y = Slice(x, v0, v1, v1)",
        "y = Slice(x, v1, end, v1)",
        "y = Slice(x, v0, back, v1)",
        "y = Slice(x, v0, v2, v2)",
        "y = Slice(x, v0, v12, v0)",  # the batch has a check of its own
        "a = Slice(x, v0, v12, v1) b = Slice(x, v12, end, v1) y = Concat<axis=1>(b, a)",
        "a = Gather<axis=1>(x, n11) b = ReduceMean<keepdims=0>(x, v1) y = Add(a, b)",
        "r = Slice(x, back, v0, v1, back) y = Slice(r, v0, v12, v1)",
        f"{LENGTH} a, i = TopK<axis=1>(x, n) y = Slice(a, v0, v12, v1)",
        f"{ATTEND} y = Gather<axis=1>(a, n1)",  # a distillation token
    ],
)
def test_a_sound_cut_is_quiet(body):
    assert not suspected(graph(body))


@pytest.mark.parametrize(("sizes", "count"), [("1..12", 0), ("1..13", 1), ("1..512", 1), (12, 0)])
def test_a_cut_is_suspected_only_if_the_given_sizes_reach_past_it(sizes, count):
    assert len(suspected(graph(CUTS["slice"]), dim={"seq": sizes})) == count


POOLED = {
    "flattened": "y = Flatten(p)",
    "viewed": "t = Concat<axis=0>(back, v4) y = Reshape(p, t)",
    "resized": 's = Shape(x) g = Sigmoid(p) e = Resize(g, "", "", s) y = Mul(x, e)',
    "indexed": "y = Gather<axis=2>(p, n0)",
    "broadcast": "g = Sigmoid(p) y = Mul(x, g)",
}


@pytest.mark.parametrize("use", POOLED)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_pool_that_is_used_as_a_global_one_is_suspected(pool, rank, use):
    kernel, names = [7, 5, 3][:rank], "HWD"[:rank]
    body = f"[here] p = {pool}<kernel_shape={kernel}, strides={kernel}>(x) {POOLED[use]}"
    found = warning(graph(body, f"float[batch,4,{','.join(names)}] x"))
    assert f"right at {', '.join(map('{}={}'.format, names, kernel))} and" in found.message


@pytest.mark.parametrize(
    "body",
    [
        "y = MaxPool<kernel_shape=[4,4], strides=[4,4]>(x)",
        'p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) s = Shape(x) y = Resize(p, "", "", s)',
        "p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) y = Sub(p, x)",
        "p = AveragePool<kernel_shape=[4,4], strides=[4,4]>(x) t = Concat<axis=0>(v0, v0, back) "
        "y = Reshape(p, t)",
    ],
)
def test_an_ordinary_pool_is_quiet(body):
    assert not suspected(graph(body, "float[batch,4,H,W] x"))


def view(dims, target, rest="y = Tanh(v)"):
    constant = f"int64[{target.count(',') + 1}] t = {{{target}}}"
    return graph(f"[here] v = Reshape(x, t) {rest}", f"float[{dims}] x", constant)


@pytest.mark.parametrize(
    ("dims", "target", "right"),
    [
        ("batch,seq,4", "-1,12,4", "seq=12"),
        ("batch,seq,4", "0,12,-1", "seq=12"),
        ("batch,seq,8", "-1,12,2,4", "seq=12"),
        ("batch,seq,8", "0,12,-1,4", "seq=12"),
        ("batch,seq,4", "-1,48", "seq=12"),
        ("seq,batch,4", "12,-1,4", "seq=12"),
        ("seq,batch,8", "12,-1,4", "seq=12"),
        ("1,seq,4", "-1,12,4", "seq=12"),
        ("batch,8,H,W", "-1,8,49", "H=7, W=7"),
        ("batch,8,H,W", "0,-1,7,7", "H=7, W=7"),
        ("batch,8,H,W", "-1,8", "H=1, W=1"),
        ("batch,8,H,W", "-1,392", "H=7, W=7"),
    ],
)
def test_a_length_beside_a_minus_one_is_suspected(dims, target, right):
    assert f"right at {right} and" in warning(view(dims, target)).message


@pytest.mark.parametrize(
    ("dims", "target"),
    [
        ("batch,seq,4", "-1,4"),
        ("batch,seq,4", "0,-1"),
        ("batch,seq,8", "0,-1,2,4"),
        ("batch,seq,4", "0,-1,12,4"),
        ("batch,seq,4", "0,-1,8"),
        ("batch,samples", "0,-1,160"),
        ("batch,8,H,W", "0,4,-1"),
    ],
)
def test_a_view_that_merges_axes_or_makes_frames_is_quiet(dims, target):
    assert not suspected(view(dims, target))


def test_blocks_that_are_put_together_again_are_quiet():
    rest = "a = Softmax<axis=1>(v) s = Shape(x) y = Reshape(a, s)"
    assert not suspected(view("batch,seq,4", "-1,12,4", rest))


POSITIONS = (
    "stop = Add(first, t) q = Range(first, stop, n1) rows = Unsqueeze(q, v1) "
    "columns = Range(n0, total, n1)"
)
CROP = "f = Unsqueeze(first, v0) e = Add(f, t) l = Unsqueeze(total, v0)"
MASKS = {
    "trilu": "size = Shape<start=1>(s) z = Cast<to=9>(n1) ones = Expand(z, size) "
    "[here] mask = Trilu<upper=0>(ones, first)",
    "ranges": f"{POSITIONS} [here] mask = LessOrEqual(columns, rows)",
    "distances": f"{POSITIONS} d = Sub(rows, columns) [here] mask = GreaterOrEqual(d, n0)",
    "table": f"{CROP} r = Slice(table, f, e, v0) [here] mask = Slice(r, v0, l, v1)",
    "rows of a table": f"{CROP} {POSITIONS} r = Gather(table, q) [here] mask = Slice(r, v0, l, v1)",
    "square": f"{CROP} size = Concat<axis=0>(l, l) z = Cast<to=9>(n1) ones = Expand(z, size) "
    "square = Trilu<upper=0>(ones) [here] mask = Slice(square, f, e, v0)",
}


def decoder(mask, first):
    body = f"""all = Concat<axis=1>(past, x) k = Transpose<perm=[0,2,1]>(all) s = MatMul(x, k)
      dims = Shape(s) t = Gather(dims, n1) total = Gather(dims, n2) p = Sub(total, t)
      first = Identity({first}) {mask} m = Where(mask, s, low) w = Softmax(m) y = MatMul(w, all)"""
    built = model(graph(body, "float[batch,T,4] x, float[batch,P,4] past", "float low = {-1e9}"))
    built.graph.initializer.append(numpy_helper.from_array(np.tri(64, dtype=bool), "table"))
    return built


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_that_ignores_the_cache_is_wrong_at_the_size_named(name):
    frozen, sound = decoder(MASKS[name], "n0"), decoder(MASKS[name], "p")
    assert "right at P=0, and probably wrong at P=1" in warning(frozen).message
    assert not suspected(sound)
    tokens = np.random.default_rng(0).normal(size=(1, 4, 4)).astype(np.float32)
    for past in (0, 1):
        feeds = {"past": tokens[:, :past], "x": tokens[:, past:]}
        assert np.allclose(run(frozen, feeds)["y"], run(sound, feeds)["y"]) == (past == 0)


def test_a_triangle_that_a_second_mask_corrects_is_quiet():
    mask = f"""{POSITIONS} future = Greater(columns, rows) size = Shape(future) z = Cast<to=9>(n1)
      ones = Expand(z, size) upper = Trilu(ones, n1) hide = And(upper, future) mask = Not(hide)"""
    assert not suspected(decoder(mask, "p"))


def test_the_keys_may_be_counted_by_an_attention_mask():
    body = """all = Concat<axis=1>(past, x) k = Transpose<perm=[0,2,1]>(all) s = MatMul(x, k)
      t = Shape<start=1, end=2>(x) l = Shape<start=1>(keep) size = Concat<axis=0>(t, l)
      full = Expand(low, size) [here] mask = Trilu(full, n1) y = Add(s, mask)"""
    inputs = "float[batch,T,4] x, float[batch,P,4] past, float[batch,total] keep"
    assert "does not move with P" in warning(graph(body, inputs, "float low = {-1e9}")).message


def test_is_causal_needs_the_cache_as_its_past():
    pytest.importorskip("onnx", minversion="1.18")
    inputs = "float[batch,2,T,4] x, float[batch,2,P,4] past"
    outside = "k = Concat<axis=2>(past, x) [here] y = Attention<is_causal=1>(x, k, k)"
    inside = 'y, k, v = Attention<is_causal=1>(x, x, x, "", past, past)'
    assert warning(graph(outside, inputs), opset=23).code == "mask-ignores-cache"
    assert not suspected(graph(inside, inputs), opset=23)


@pytest.mark.parametrize(
    ("node", "dims", "count"),
    [
        ("Softmax", "N,3,H,W", 1),
        ("LogSoftmax<axis=-2>", "N,3,8", 1),
        ("Hardmax<axis=1>", "N,3,4,5", 1),
        ("Softmax", "N,1000,1,1", 0),
        ("Softmax<axis=3>", "N,3,H,W", 0),
        ("Softmax", "N,3", 0),
    ],
)
def test_an_old_softmax_over_several_axes_is_suspected(node, dims, count):
    text = graph(f"y = {node}(x)", f"float[{dims}] x")
    assert len(suspected(text, opset=11)) == count
    assert not suspected(text, opset=13)


@pytest.mark.parametrize(("ratio", "mode", "count"), [(0.5, 1, 1), (0.0, 1, 0), (0.5, 0, 0)])
def test_dropouts_that_train_get_one_warning(ratio, mode, count):
    constants = f"float r = {{{ratio}}}, bool m = {{{mode}}}"
    text = graph("a = Dropout(x, r, m) y = Dropout(a, r, m)", constants=constants)
    assert len(suspected(text)) == count


def test_a_dropout_that_the_caller_switches_is_quiet():
    assert not suspected(graph('y = Dropout(x, "", m)', "float[4] x, bool m"))


@pytest.mark.parametrize(
    ("node", "opset", "count"),
    [
        ("y, m, v = BatchNormalization<training_mode=1>", 15, 1),
        ("y, m, v, sm, sv = BatchNormalization", 11, 1),
        ("y = BatchNormalization", 15, 0),
    ],
)
def test_a_batch_normalization_that_trains_is_reported(node, opset, count):
    text = graph(f"{node}(x, c, c, c, c)", "float[2,4,8] x, float[4] c")
    assert len(suspected(text, opset)) == count


def looped(body, after="y = Identity(out)"):
    return graph(f"""out = Loop(n3, "", x) <body = b (int64 i, bool go, float[?,?,?] s) =>
      (bool on, float[?,?,?] next) {{ on = Identity(go) {body} }}> {after}""")


def scanned(axis, body, after=""):
    return graph(f"""out = Scan(x) <num_scan_inputs=1, scan_input_axes=[{axis}],
      scan_output_axes=[{axis}], body = b (float[?,?] row) => (z) {{ {body} }}> {after}""")


@pytest.mark.parametrize(
    "text",
    [
        looped("next = Tanh(s)", "[here] y = Gather<axis=1>(out, n11)"),
        scanned(0, "[here] z = Gather(row, n11)", "y = Identity(out)"),
        scanned(2, "z = Tanh(row)", "[here] y = Slice(out, v0, v12, v1)"),
    ],
)
def test_a_cut_is_seen_through_the_body_of_a_loop(text):
    assert "right at seq=12" in warning(text).message


def test_a_loop_that_rolls_an_axis_reads_all_of_it():
    roll = """head = Slice(s, v0, v12, v1) tail = Slice(s, v12, end, v1)
      next = Concat<axis=1>(tail, head)"""
    assert suspected(looped(roll, "y = Gather<axis=1>(out, n11)")) == []


def test_a_size_that_is_computed_from_pinned_dims_is_no_constant():
    inputs = "float[batch,seq] x, float[batch,total] mask"
    computed = graph("n = Shape<start=1>(x)  y = Slice(mask, v0, n, v1)", inputs)
    assert not suspected(computed, dim="seq=12")
    assert warning(graph("[here] y = Slice(mask, v0, v12, v1)", inputs), dim="seq=12")
