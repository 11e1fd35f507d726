import numpy as np
import onnx
import onnxruntime
import pytest

import shapeir

RAMP = "{0, 1, 2, 3, 4, 5, 6}"


def repaired(tmp_path, text, dynamic="x:1", opset=18, **flags):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>\n'
    out = tmp_path / "out.onnx"
    shapeir.fix(onnx.parser.parse_model(header + text), out, dynamic=dynamic, **flags)
    session = onnxruntime.InferenceSession(out)
    return lambda **feeds: session.run(None, feeds)[0]


def data(*dims):
    return np.random.default_rng(0).standard_normal(dims).astype(np.float32)


def over_length(constants, nodes, rank):
    """Return a graph whose input has a length of 7."""
    dims = ",".join("?" * rank)
    stored = f"<{constants}>" if constants else ""
    return f"g (float[2,7,4] x) => (float[{dims}] y) {stored} {{ {nodes} }}"


RIGHT = {
    "heads": (
        "int64[4] s = {2,7,2,2}, int64[3] t = {4,7,2}",
        "a = Reshape(x, s)  b = Transpose<perm=[0,2,1,3]>(a)  y = Reshape(b, t)",
        lambda x: x.reshape(2, -1, 2, 2).transpose(0, 2, 1, 3).reshape(4, -1, 2),
    ),
    "merged with the rows": (
        "int64[2] s = {14,4}, int64[3] t = {2,7,4}",
        "a = Reshape(x, s)  b = Relu(a)  y = Reshape(b, t)",
        lambda x: np.maximum(x, 0),
    ),
    "mean": (
        "int64[1] a = {1}, float n = {7}",
        "s = ReduceSum<keepdims=0>(x, a)  y = Div(s, n)",
        lambda x: x.mean(1),
    ),
    "unbiased": (
        "int64[1] a = {1}, float n = {6}",
        "s = ReduceSumSquare<keepdims=0>(x, a)  y = Div(s, n)",
        lambda x: (x * x).sum(1) / (x.shape[1] - 1),
    ),
    "ramp": (
        f"float[7,1] r = {RAMP}",
        "y = Add(x, r)",
        lambda x: x + np.arange(x.shape[1])[:, None],
    ),
    "tile": (
        "int64[1] a = {1}, int64[3] r = {1,7,1}",
        "m = ReduceMax(x, a)  t = Tile(m, r)  y = Concat<axis=2>(x, t)",
        lambda x: np.concatenate([x, np.broadcast_to(x.max(1, keepdims=True), x.shape)], 2),
    ),
    "to the end": (
        "int64[1] a = {1}, int64[1] e = {7}",
        "y = Slice(x, a, e, a)",
        lambda x: x[:, 1:],
    ),
    "joined and split": (
        "int64[2] s = {7,7}",
        "n = Neg(x)  c = Concat<axis=1>(x, n)  a, y = Split<axis=1>(c, s)",
        lambda x: -x,
    ),
    "frames": (
        "int64[3,3] i = {0,1,2,2,3,4,4,5,6}",
        "y = Gather<axis=1>(x, i)",
        lambda x: np.stack([x[:, i : i + 3] for i in range(0, x.shape[1] - 2, 2)], 1),
    ),
    "global pool": (
        "",
        "t = Transpose<perm=[0,2,1]>(x)  y = MaxPool<kernel_shape=[7]>(t)",
        lambda x: x.max(1)[..., None],
    ),
    "gram matrix": (
        "float n = {28}",
        "t = Transpose<perm=[0,2,1]>(x)  m = MatMul(t, x)  y = Div(m, n)",
        lambda x: x.transpose(0, 2, 1) @ x / x[0].size,
    ),
    "relative shift": (
        "int64[6] p = {0,0,1,0,0,0}, int64[3] s = {2,8,7}",
        "t = Transpose<perm=[0,2,1]>(x)  m = MatMul(x, t)  a = Pad(m, p)  y = Reshape(a, s)",
        lambda x: np.pad(x @ x.mT, [(0, 0), (0, 0), (1, 0)]).reshape(2, -1, x.shape[1]),
    ),
    "branch": (
        "int64[2] s = {2,28}, float zero = {0}",
        """m = ReduceMax<keepdims=0>(x)  c = Greater(m, zero)
        y = If(c) <then_branch = a () => (float[2,28] p) { p = Reshape(x, s) },
                   else_branch = b () => (float[2,28] q) { n = Neg(x)  q = Reshape(n, s) }>""",
        lambda x: x.reshape(2, -1),
    ),
    "loop": (
        "int64 n = {2}, int64[3] s = {2,7,4}, bool go = {1}",
        """zeros = ConstantOfShape(s)
        y = Loop(n, go, zeros) <body = b (int64 i, bool c, float[2,7,4] sum) =>
            (bool d, float[2,7,4] next) { d = Identity(c)  next = Add(sum, x) }>""",
        lambda x: 2 * x,
    ),
    "scan": (
        "",
        """y = Scan<num_scan_inputs=1, scan_input_axes=[1],
            body = b (float[2,4] row) => (float[2,4] out) { out = Neg(row) }>(x)""",
        lambda x: -x.transpose(1, 0, 2),
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_copy_takes_other_lengths(name, tmp_path):
    constants, nodes, expected = RIGHT[name]
    run = repaired(tmp_path, over_length(constants, nodes, expected(data(2, 7, 4)).ndim))
    for length in (7, 4, 12):
        x = data(2, length, 4)
        np.testing.assert_allclose(run(x=x), expected(x), atol=1e-5)


REFUSED = {
    "last index": ("int64 i = {6}", "y = Gather<axis=1>(x, i)", 2, "Gather.*number 6"),
    "all sorted": ("int64[1] k = {7}", "y, i = TopK<axis=1>(x, k)", 3, "TopK.*number 7"),
    "scale": ("float n = {7}", "y = Div(x, n)", 3, "Div.*number 7"),
    "prefix": (
        "int64[1] a = {1}, int64[1] b = {0}, int64[1] e = {5}",
        "y = Slice(x, b, e, a)",
        3,
        "Slice.*cuts length at 5",
    ),
    "weights": (
        "float[1,7] w = {3,1,4,1,5,9,2}",
        "y = MatMul(w, x)",
        3,
        "MatMul.*weights 'w'",
    ),
    "up to a length": ("int64[6] p = {0,0,0,0,9,0}", "y = Pad(x, p)", 3, "Pad.*number 9"),
    "windows or their size": (
        "int64[3,5] i = {0,1,2,3,4,1,2,3,4,5,2,3,4,5,6}",
        "y = Gather<axis=1>(x, i)",
        4,
        "Gather.*either their number or their size",
    ),
    "repeated alone": (
        "int64[1] a = {1}, int64[3] r = {2,7,4}",
        "m = ReduceMax(x, a)  y = Expand(m, r)",
        3,
        "Expand",
    ),
    "zeros alone": ("int64[3] s = {2,7,4}", "y = ConstantOfShape(s)", 3, "number 7"),
    "all positions but one": ("float[6] r = {0,1,2,3,4,5}", "y = Neg(r)", 1, "number 6"),
    "sum of the positions": (
        f"float[7] r = {RAMP}",
        "s = ReduceSum(r)  y = Div(x, s)",
        3,
        "ReduceSum.*number 7",
    ),
    "indices of ones": (
        "int64[1] s = {7}",
        "o = ConstantOfShape<value=float[1]{1}>(s)  i = NonZero(o)  y = Gather<axis=1>(x, i)",
        4,
        "NonZero",
    ),
    "mean of the first rows of a table": (
        "float[9] t = {3,1,4,1,5,9,2,6,5}, int64[1] b = {0}, int64[1] e = {7}",
        "c = Slice(t, b, e)  m = ReduceMean(c)  y = Add(x, m)",
        3,
        "ReduceMean.*number 7",
    ),
    "repeated by a product": (
        "int64[1] a = {1}, float[7,1] o = {1,1,1,1,1,1,1}",
        "m = ReduceMax(x, a)  y = MatMul(o, m)",
        3,
        "MatMul.*number 7",
    ),
    "repeated on another axis": (
        "int64[1] a = {1}, int64[3] r = {7,1,1}",
        "m = ReduceMax(x, a)  y = Tile(m, r)",
        3,
        "Tile.*number 7",
    ),
    "noise": ("", "y = RandomNormal<shape=[2,7,4]>()", 3, "RandomNormal.*number 7"),
    "weights of a mean": (
        "float w = {0.14285715}, int64[3] s = {2,7,1}",
        "e = Expand(w, s)  y = Mul(x, e)",
        3,
        "Expand.*number 0.142857",
    ),
    "filled with the length": (
        "int64[3] s = {2,7,4}",
        "e = ConstantOfShape<value=float[1]{7}>(s)  y = Min(x, e)",
        3,
        "ConstantOfShape.*number 7",
    ),
    "padded with the length": (
        "int64[6] p = {0,0,1,0,0,0}, float n = {7}",
        "y = Pad(x, p, n)",
        3,
        "Pad.*number 7",
    ),
    "padded by the length": ("int64[6] p = {0,0,7,0,0,0}", "y = Pad(x, p)", 3, "Pad.*number 7"),
    "the length as a feature": (
        "int64[1] a = {1}, float[2,1,1] n = {7,7}",
        "m = ReduceMax(x, a)  y = Concat<axis=2>(m, n)",
        3,
        "Concat.*number 7",
    ),
    "the length as an output": ("float[1] n = {7}", "y = Identity(n)", 1, "number 7"),
    "a mean inside Gemm": (
        "int64[1] a = {1}",
        "s = ReduceSum<keepdims=0>(x, a)  y = Gemm<alpha=0.14285715, transB=1>(s, s)",
        2,
        "Gemm.*number 0.142857",
    ),
    "geometric mean": (
        "int64[1] a = {1}, float e = {0.14285715}",
        "p = ReduceProd(x, a)  y = Pow(p, e)",
        3,
        "Pow.*number 0.142857",
    ),
    "percentage": (
        "int64[1] a = {1}, float k = {14.285714}",
        "s = ReduceSum(x, a)  y = Mul(s, k)",
        3,
        "Mul.*number 14.28",
    ),
    "one divisor for each channel": (
        "float[3,1,1,4] n = {7,7,7,7,7,7,7,7,7,7,7,7}",
        "y = Div(x, n)",
        4,
        "Div.*number 7",
    ),
    "first and last": (
        "int64[1] a = {1}, int64[1] b = {0}, int64[1] e = {7}, int64[1] s = {6}",
        "y = Slice(x, b, e, a, s)",
        3,
        "Slice.*number 6",
    ),
    "a loop that counts to the end": (
        "int64 n = {6}, bool go = {1}",
        """y = Loop(, go) <body = b (int64 i, bool c) => (bool d, float[2,4] row) {
            d = Less(i, n)  row = Gather<axis=1>(x, i) }>""",
        3,
        "Less.*number 6",
    ),
    "the length from a branch": (
        "float zero = {0}, float k = {7}",
        """m = ReduceMax<keepdims=0>(x)  c = Greater(m, zero)
        n = If(c) <then_branch = a () => (float p) { p = Identity(k) },
                   else_branch = b () => (float q) { q = Exp(m) }>
        y = Div(x, n)""",
        3,
        "If.*number 7",
    ),
    "slope": ("", "y = LeakyRelu<alpha=0.14285715>(x)", 3, "LeakyRelu.*number 0.142857"),
    "threshold": ("", "y = ThresholdedRelu<alpha=7.0>(x)", 3, "ThresholdedRelu.*number 7"),
    "angle": ("float k = {0.44879895}", "y = Mul(x, k)", 3, "Mul.*number 0.448799"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_number_with_two_readings_is_refused(name, tmp_path):
    *graph, message = REFUSED[name]
    with pytest.raises(shapeir.ShapeirError, match=message):
        repaired(tmp_path, over_length(*graph))
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("constant", "node"),
    [
        ("int64 k = {7}", "Sub(k, n)"),  # where left padding ends
        ("int64 k = {6}", "Min(n, k)"),
        ("int64[3] k = {0,7,14}", "Add(n, k)"),  # a flat index
    ],
)
def test_the_length_in_arithmetic_on_another_input_is_refused(constant, node, tmp_path):
    text = f"""g (float[3,7] x, int64[3] n) => (float[3,?] y, int64[3] z) <{constant}> {{
        y = Neg(x)  z = {node} }}"""
    with pytest.raises(shapeir.ShapeirError, match="may follow length or be a coincidence"):
        repaired(tmp_path, text)


@pytest.mark.parametrize(
    ("constant", "node"), [("int64 k = {6}", "Trilu"), ("int64[4] k = {6,6,6,6}", "Pad")]
)
def test_half_of_the_length_is_refused(constant, node, tmp_path):
    text = f"g (float[12,12] x) => (float[?,?] y) <{constant}> {{ y = {node}(x, k) }}"
    with pytest.raises(shapeir.ShapeirError, match=f"{node}.*number 6"):
        repaired(tmp_path, text)


def along_last(constants, nodes, length):
    stored = f"<{constants}>" if constants else ""
    return f"g (float[1,2,{length}] x) => (float[] y) {stored} {{ {nodes} }}"


POOLED = "m = GlobalMaxPool(x)"
SPECTRUM = "u = Unsqueeze(x, a)  y = DFT<axis=2>(u, n)"
WEIGHTS = "{3,1,4,1,5,9}"


@pytest.mark.parametrize(
    ("constants", "nodes"),
    [
        ("", "y = LpPool<kernel_shape=[7]>(x)"),
        ("", "y = MaxPool<kernel_shape=[7], pads=[6,0]>(x)"),  # a running maximum
        ("", "y = MaxPool<kernel_shape=[9], pads=[1,1]>(x)"),
        ("", "y = AveragePool<kernel_shape=[13], pads=[6,6]>(x)"),
        ("", "y = MaxPool<kernel_shape=[2], strides=[7], pads=[1,0]>(x)"),
        ("float[3] s = {1,1,0.14285715}", "y = Resize(x, , s)"),
        ("float[1] s = {2.2857144}", "y = Resize<axes=[-1]>(x, , s)"),
        ("float[3] s = {1,1,7}", f"{POOLED}  y = Resize(m, , s)"),
        ("int64[1] s = {5}", "y = CenterCropPad<axes=[2]>(x, s)"),
        ("int64[3] s = {1,2,14}", "y = CenterCropPad(x, s)"),
        ("int64[1] s = {7}", f"{POOLED}  y = CenterCropPad<axes=[2]>(m, s)"),
        ("int64[1] a = {3}, int64 n = {14}", SPECTRUM),
        ("int64[1] a = {3}, int64 n = {13}", SPECTRUM),
        ("int64[1] a = {3}, int64 n = {16}", SPECTRUM),
        ("int64[6] p = {0,0,0,0,7,0}", "y = Pad(x, p)"),
    ],
)
def test_a_reach_that_fits_the_length_is_refused(constants, nodes, tmp_path):
    with pytest.raises(shapeir.ShapeirError, match="may follow length or be a coincidence"):
        repaired(tmp_path, along_last(constants, nodes, 7), "x:2")


@pytest.mark.parametrize(
    ("constants", "nodes", "length"),
    [
        ("", "y = MaxPool<kernel_shape=[3], pads=[1,1]>(x)", 3),
        ("", "y = MaxPool<kernel_shape=[5], pads=[2,2]>(x)", 8),
        ("", "y = LpPool<kernel_shape=[2], strides=[2]>(x)", 8),
        ("float[3] s = {1,1,2}", "y = Resize(x, , s)", 2),
        ("float[3] s = {1,1,8}", "y = Resize(x, , s)", 8),
        ("float[3] s = {1,1,0.125}", "y = Resize(x, , s)", 16),
        ("float[3] s = {1,1,1.5}", "y = Resize(x, , s)", 8),
        ("int64[1] s = {28}", "y = CenterCropPad<axes=[2]>(x, s)", 32),
        ("int64[1] a = {3}, int64 n = {64}", SPECTRUM, 10),
        ("", "y = LeakyRelu<alpha=0.1>(x)", 10),
        ("", "y = HardSigmoid<alpha=0.16666667>(x)", 6),
        ("float[2] k = {1,2}", "y = InstanceNormalization<epsilon=0.001>(x, k, k)", 1000),
        (
            f"int64[6] p = {{0,0,8,0,0,0}}, float[1,2,3] w = {WEIGHTS}",
            "a = Pad(x, p)  y = Conv<dilations=[4]>(a, w)",
            8,
        ),
        (
            f"int64[6] p = {{0,0,0,0,4,0}}, float[1,6,1] w = {WEIGHTS}",
            "a = Pad(x, p)  y = Conv(a, w)",
            4,
        ),
        (  # a shortcut that is padded to the channels of a layer
            "int64[6] p = {0,0,0,0,4,0}, float[6,2,1] w = {3,1,4,1,5,9,2,6,5,3,5,8}",
            "a = Pad(x, p)  c = Conv(x, w)  y = Add(a, c)",
            4,
        ),
    ],
)
def test_a_usual_number_stays_whatever_the_length(constants, nodes, length, tmp_path):
    run, x = repaired(tmp_path, along_last(constants, nodes, length), "x:2"), data(1, 2, 24)
    assert np.array_equal(run(x=x), repaired(tmp_path, along_last(constants, nodes, 24), ())(x=x))


def test_a_small_square_window_stays_though_it_spans_the_image(tmp_path):
    text = """g (float[1,1,%d,%d] x) => (float[] y) {
        y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x) }"""
    x = data(1, 1, 9, 12)
    found = repaired(tmp_path, text % (5, 5), ["x:2", "x:3"])(x=x)
    assert np.array_equal(found, repaired(tmp_path, text % (9, 12), ())(x=x))


def test_weights_that_are_as_wide_as_the_length_stay(tmp_path):
    stored = "float[7] w = {3,1,4,1,5,9,2}"
    run = repaired(tmp_path, over_length(stored, "n = ReduceL1(w)  y = Div(x, n)", 3))
    x = data(2, 9, 4)
    np.testing.assert_allclose(run(x=x), x / 25, rtol=1e-6)


def test_a_list_of_sizes_that_is_as_long_as_the_axis_stays(tmp_path):
    stored = "int64[7] s = {1,1,1,1,1,1,1}, int64[1] i = {0}"
    run = repaired(tmp_path, over_length(stored, "a = Gather(s, i)  y = ReduceMax(x, a)", 3))
    x = data(2, 9, 4)
    assert np.array_equal(run(x=x), x.max(1, keepdims=True))


def test_a_square_splits_back_in_the_order_in_which_it_was_merged(tmp_path):
    text = """g (float[1,2,5,5] x) => (float[1,2,5,5] y)
        <int64[3] s = {1,2,25}, int64[4] t = {1,2,5,5}> {
        a = Transpose<perm=[0,1,3,2]>(x)  b = Reshape(a, s)  y = Reshape(b, t) }"""
    x = data(1, 2, 3, 6)
    assert np.array_equal(repaired(tmp_path, text, ["x:2", "x:3"])(x=x), x.transpose(0, 1, 3, 2))


def test_the_sides_of_a_square_are_split_where_they_were_joined(tmp_path):
    text = """g (float[5,5] x) => (float[5,5] y) <int64[1] r = {0}, int64[1] c = {1}> {
        a = ReduceMax<keepdims=0>(x, c)  b = ReduceMax<keepdims=0>(x, r)
        j = Concat<axis=0>(a, b)  h, w = Split<num_outputs=2>(j)
        u = Unsqueeze(h, c)  m = Mul(x, u)  y = Mul(m, w) }"""
    x = data(3, 9)
    found = repaired(tmp_path, text, ["x:0=height", "x:1=width"])(x=x)
    np.testing.assert_allclose(found, x * x.max(1, keepdims=True) * x.max(0), atol=1e-6)


def test_a_flat_index_is_divided_by_the_new_width(tmp_path):
    text = """g (float[1,5,5] x) => (int64[1,1] y) <int64[2] s = {1,25}, int64 w = {5}> {
        a = Reshape(x, s)  i = ArgMax<axis=1>(a)  y = Div(i, w) }"""
    x = data(1, 9, 3)
    assert repaired(tmp_path, text, ["x:1", "x:2"])(x=x) == x.argmax() // 3


WINDOWS = """g (float[1,12] x) => (float[?,?,?] y)
    <int64[3] s = {1,3,4}, float[4,1] w = {1,2,3,4}> { a = Reshape(x, s)  y = %s }"""


def test_windows_are_refused_unless_weights_show_their_size(tmp_path):
    with pytest.raises(shapeir.ShapeirError, match="splits length into 3 x 4"):
        repaired(tmp_path, WINDOWS % "Softmax(a)")
    assert repaired(tmp_path, WINDOWS % "MatMul(a, w)")(x=data(1, 20)).shape == (1, 5, 1)


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Pad(x, p)  y = MaxPool<kernel_shape=[3], strides=[2]>(a)",
        "y = MaxPool<kernel_shape=[3], strides=[2], pads=[0,1]>(x)",
    ],
)
def test_padding_before_a_stride_fails_where_it_might_have_been_another(nodes, tmp_path):
    text = f"g (float[1,1,8] x) => (float[1,1,4] y) <int64[6] p = {{0,0,0,0,0,1}}> {{ {nodes} }}"
    run = repaired(tmp_path, text, "x:2")
    assert run(x=data(1, 1, 12)).shape == (1, 1, 6)
    with pytest.raises(Exception, match="Reshape"):
        run(x=data(1, 1, 11))


def test_a_resize_to_the_input_size_fails_where_that_is_not_also_twice_its_own(tmp_path):
    text = """g (float[1,1,8] x) => (float[1,1,8] y) <int64[3] s = {1,1,8}> {
        a = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(x)  y = Resize(a, , , s) }"""
    run = repaired(tmp_path, text, "x:2")
    assert run(x=data(1, 1, 14)).shape == (1, 1, 14)
    with pytest.raises(Exception, match="Reshape"):
        run(x=data(1, 1, 11))


def test_an_adaptive_pool_is_refused(tmp_path):
    text = """g (float[1,1,12] x) => (float[1,1,3] y) {
        y = AveragePool<kernel_shape=[4], strides=[4]>(x) }"""
    with pytest.raises(shapeir.ShapeirError, match="adaptive pool"):
        repaired(tmp_path, text, "x:2")


MASKED = """g (float[%s,7,4] x, float[%s,7] mask, float[7] other) => (float[?,7,4] y, float[7] z)
    <int64[3] s = {%s,7,1}> { m = Reshape(mask, s)  y = Mul(x, m)  z = Neg(other) }"""


@pytest.mark.parametrize(
    ("rows", "dynamic", "flags"),
    [
        ((1, 1, 1), ["x:1"], {"dynamic_batch": True}),
        ((1, 1, 1), ["x:0=rows", "x:1"], {}),
        ((2, 2, 2), ["x:0", "x:1", "mask:1"], {}),
        (("batch", "batch", -1), ["x:1"], {}),
    ],
)
def test_the_batch_and_the_inputs_that_line_up_follow(rows, dynamic, flags, tmp_path):
    run = repaired(tmp_path, MASKED % rows, dynamic, **flags)
    x, mask = data(3, 5, 4), data(3, 5)
    assert np.array_equal(run(x=x, mask=mask, other=data(7)), x * mask[..., None])


def test_a_dim_that_only_looks_dynamic(tmp_path):
    text = """g (float[1,seq,4] x) => (float[?,?,?] y) <int64[3] s = {7,2,2}> {
        y = Reshape(x, s) }"""
    assert repaired(tmp_path, text)(x=data(1, 3, 4)).shape == (3, 2, 2)


def test_a_function_is_inlined(tmp_path):
    text = """g (float[1,7,4] x) => (float[7,4] y) { y = local.flat(x) }
        <domain: "local", opset_import: ["" : 18]>
        flat (a) => (b) { s = Constant<value_ints=[7,4]>()  b = Reshape(a, s) }"""
    assert repaired(tmp_path, text)(x=data(1, 3, 4)).shape == (3, 4)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (9, "y = Slice<starts=[1], ends=[7], axes=[1]>(x)"),
        (11, "a, y = Split<axis=1, split=[1,6]>(x)"),
    ],
)
def test_sizes_in_attributes(opset, nodes, tmp_path):
    x = data(2, 12, 4)
    assert np.array_equal(repaired(tmp_path, over_length("", nodes, 3), opset=opset)(x=x), x[:, 1:])


CACHE = """g (float[1,9,2] past, float[1,1,2] x) => (float[1,10,2] y) <%s> {
    %s  k = Mul(x, c)  y = Concat<axis=1>(past, k) }"""


def test_the_position_of_a_new_token_follows_the_cache(tmp_path):
    stored = "float[1] p = {9}, float[2] f = {1, 0.25}"
    run = repaired(tmp_path, CACHE % (stored, "a = Mul(p, f)  c = Cos(a)"), "past:1")
    x = data(1, 1, 2)
    found = run(past=data(1, 4, 2), x=x)[:, -1:]
    np.testing.assert_allclose(found, x * np.cos([4, 1]), atol=1e-6)
    with pytest.raises(shapeir.ShapeirError, match="may hold the position"):
        repaired(tmp_path, CACHE % ("float[2] c = {-0.91113026, -0.62817362}", ""), "past:1")
