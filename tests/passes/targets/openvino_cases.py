"""Models as `opset graph`, each with the words that the target `openvino` says of it."""

IMAGE = "(float[1,2,8,8] x) => (float[A,B,C,D] y)"
MATRIX = "(float[2,2] x) => (float[A,B] y)"
HEADS = "(float[1,2,3,4] q, float[1,2,4,4] k, float[1,2,5,4] p) => (float[A,B,C,D] y)"
SIGNAL = "(float[1,8,6,2] x) => (float[A,B,C,D] y)"
FIRST = "<int64 i = {0}>"


def recurrent(op_type, gates, attributes, ways=1, more=""):
    weights = f"float[{ways},{4 * gates},3] w, float[{ways},{4 * gates},4] r"
    return (
        f"18 (float[5,2,3] x, {weights}, float[1,12] p) => (float[A,B,C,D] y) "
        f"{{ y = {op_type}<hidden_size=4{attributes}>(x, w, r{more}) }}"
    )


def branches(condition, first, second):
    return (
        f"y = If<then_branch = t() => (float[] a) {{ a = {first} }}, "
        f"else_branch = e() => (float[] b) {{ b = {second} }}>({condition})"
    )


def resize(attributes, scale):
    scales = f"<float[4] s = {{1, 1, {scale}, {scale}}}>"
    return f'19 {IMAGE} {scales} {{ y = Resize<{attributes}>(x, "", s) }}'


def indices(order):
    return (
        "18 (float[1,1,4,4] x) => (int64[A,B,C,D] y) "
        f"{{ most, y = MaxPool<kernel_shape=[2,2], storage_order={order}>(x) }}"
    )


def upsampling(batch, attributes, width=3):
    weights = f"float[2,2,{width}] w = {{{', '.join(map(str, range(4 * width)))}}}"
    return (
        f"18 (float[{batch},2,5] x) => (float[A,B,C] y) <{weights}> "
        f"{{ y = ConvTranspose<strides=[2], {attributes}>(x, w) }}"
    )


def with_state(batch, attributes=""):
    weights = "float[1,1,3] w = {1, 0, -1}, float[1,1,1] r = {0.5}, float[1,1,1] h = {0}"
    return (
        f"18 (float[5,{batch},3] x) => (float[A,B,C,D] y) <{weights}> "
        f'{{ y = RNN<hidden_size=1{attributes}>(x, w, r, "", "", h) }}'
    )


def suppression(overlap, corners=4):
    return (
        f"18 (float[1,30,{corners}] b, float[1,1,30] s) => (int64[A,3] y) "
        f"<int64 k = {{9}}, float u = {{{overlap}}}> {{ y = NonMaxSuppression(b, s, k, u) }}"
    )


def picking(rows):
    return (
        f"18 (float[3,4] x, int64[{rows},2] i) => (float[A,B] y) "
        "{ y = GatherElements<axis=-1>(x, i) }"
    )


def aspect(height):
    return (
        f"18 {IMAGE} <int64[2] s = {{{height}, 4}}> "
        '{ y = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, "", "", s) }'
    )


def pool(pads):
    attributes = f"kernel_shape=[2], strides=[2], pads=[{pads},{pads}], ceil_mode=1"
    return f"22 (float[1,1,5] x) => (float[A,B,C] y) {{ y = MaxPool<{attributes}>(x) }}"


def packed_gather(maker):
    return (
        "21 (int64[2] i) => (float[2,16] y) <uint8[1,8] d = {1,2,3,4,5,6,7,8}, float[1,1] s = {1}, "
        f"int64[2] h = {{1, 8}}> {{ e = {maker} y = com.microsoft.GatherBlockQuantized"
        "<bits=4, block_size=16, gather_axis=0, quantize_axis=1>(e, i, s) }"
    )


def rotary(attributes):
    return (
        "17 (float[1,4,16] x, int64[1,4] p, float[8,4] c) => (float[1,4,16] y) "
        f"{{ y = com.microsoft.RotaryEmbedding{attributes}(x, p, c, c) }}"
    )


def blocks(size):
    return (
        f"21 (int8[{size}] x) => (float[A] y) <float[2] s = {{1, 2}}> "
        "{ y = DequantizeLinear<axis=0, block_size=2>(x, s) }"
    )


SUM = "ReduceSum<keepdims=0>(x)"
TWO_WAYS = ', direction="bidirectional", activations='
UNEVEN_SPLIT = (
    "18 (float[N,2] x) => (float[A,2] y, float[B,2] z) { y, z = Split<num_outputs=2>(x) }"
)

REFUSED = {
    "17 (float[2,2] x) => (float y) { y = Det(x) }": "Det is not supported",
    f"17 {MATRIX} {{ y = local.Mine(x) }}": "local.Mine is not supported",
    f"17 {MATRIX} {{ y = com.microsoft.Inverse(x) }}": "Inverse is not supported",
    f"17 {MATRIX} <float[1,1] c = {{2}}> {{ d = Det(c) y = Add(x, d) }}": "Det is not supported",
    f"17 (float[2,2] x) => (float y) <bool c = {{0}}> {{ {branches('c', 'Det(x)', SUM)} }}": "Det",
    f'17 {MATRIX} {{ y = local.F(x) }} <domain: "local", opset_import: ["": 17]> '
    "F(a) => (b) { b = Det(a) }": "local functions are not supported",
    f'19 {MATRIX} <int64[4] p = {{1,1,1,1}}> {{ y = Pad<mode="wrap">(x, p) }}': "not wrap",
    resize('coordinate_transformation_mode="half_pixel_symmetric"', 2): "not half_pixel_symmetric",
    "17 (complex64[2] x) => (complex64[2] y) { y = Identity(x) }": "complex64 is not supported",
    "17 (string[2] x) => (float[2] y) { y = Cast<to=1>(x) }": "Cast does not take string",
    f"28 {MATRIX} {{ y = Mod(x, x) }}": "fmod to be 1",
    f"18 {MATRIX} <float r = {{0}}, bool t = {{1}}> {{ y = Dropout(x, r, t) }}": "to be false",
    f"18 {MATRIX} <float r = {{0}}, bool t = {{1}}> "
    "{ u = Not(t) y = Dropout(x, r, u) }": "training_mode to be an initializer",
    f"6 {MATRIX} {{ y = Dropout(x) }}": "is_test to be 1",
    "17 (float[N,2,3] x) => (float[A,B,C] y) { y = GlobalLpPool(x) }": "a static batch size",
    "18 (float[1,4,3] x) => (float[A,B,C] y) <int64[1] s = {6}, int64[1] b = {4}> "
    "{ y = Col2Im(x, s, b) }": "2 spatial axes, not 1",
    "17 (float[1,1,3,3,3,3] x) => (float[] y) { y = Conv(x, x) }": "spatial axes, not 4",
    blocks(3): "block_size 2 to divide the size 3",
    blocks("N"): "a static shape",
    "21 (float[4] x) => (uint8[4] y) <float[2] s = {1, 2}> "
    "{ y = QuantizeLinear<axis=0, block_size=2>(x, s) }": "a zero point",
    rotary(""): "interleaved to be given",
    "23 (float[4] x, float s, float4e2m1 z) => (float4e2m1[4] y) "
    "{ y = QuantizeLinear(x, s, z) }": "other than float4e2m1",
    packed_gather("Reshape(d, h)"): "data to be an initializer",
    recurrent("GRU", 3, ', activations=["Sigmoid", "Softsign"]'): "not Softsign",
    "17 (float[] x) => (float[] y) { y = Relu(x) }": "an input needs a rank",
    "17 (float[N,3] x) => (float[] y) { y = Squeeze(x) }": "axes when a size is dynamic",
    "17 (float[3] x, int64[1] a) => (float[A,B] y) { y = Unsqueeze(x, a) }": "axes to be constant",
    "18 (float[3,2,2] x, int64[2] a) => (float[A] y) "
    "{ y = ReduceMax<keepdims=0>(x, a) }": "when it removes several",
    "18 (float[3,2] x, int64[N] a) => (float[A,B] y) { y = ReduceMax(x, a) }": "a fixed length",
    "18 (float[3,2] x, int64[N] s) => (float[] y) { y = Reshape(x, s) }": "a fixed length",
    f"17 (float[2,2] x, bool c) => (float[] y) {{ {branches('c', 'Relu(x)', SUM)} }}": "same rank",
    "18 (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }": "cannot be a sequence",
    f"18 (seq(float[2]) s) => (float[2] y) {FIRST} {{ y = SequenceAt(s, i) }}": "not an input",
    f"18 (float[N,2] x) => (float[A,B] y) {FIRST} "
    "{ s = SplitToSequence(x) y = SequenceAt(s, i) }": "a sequence of a fixed length",
    "18 (map(int64, float[]) m, float[2] x) => (float[2] y) { y = Relu(x) }": "maps are not",
    picking(2): "the same size on all axes but its own",
    '18 (float[3,3] x) => (float y) { y = Einsum<equation="ii">(x) }': "to take a trace",
    "18 (float[N,2] x, bool[2] c) => (float[A] y) { y = Compress(x, c) }": "an axis when",
    suppression(0.5, "C"): "the last dim of its boxes",
    with_state("N"): "when initial_h is constant",
}

DIFFERENT = {
    recurrent("LSTM", 4, "", more=', "", "", "", "", p'): "ignores its peepholes",
    recurrent("LSTM", 4, ", input_forget=1"): "ignores input_forget=1",
    recurrent("RNN", 1, TWO_WAYS + '["Tanh", "Elu"]', 2): "the forward activations",
    recurrent("GRU", 3, TWO_WAYS + '["Sigmoid", "Tanh", "Tanh", "Relu"]', 2): "the forward",
    f"16 {IMAGE} <float[1,4] r = {{0, 0, 5, 5}}, int64[1] b = {{0}}> "
    '{ y = RoiAlign<mode="max", output_height=2, output_width=2>(x, r, b) }': "mode=max",
    f'28 {IMAGE} {{ y = SpaceToDepth<blocksize=2, mode="CRD">(x) }}': "ignores mode=CRD",
    resize('mode="linear", antialias=1', 0.5): "ignores antialias=1",
    resize('mode="cubic", exclude_outside=1', 2): "ignores exclude_outside=1",
    "19 (float[1,1,N,N] x) => (float[A,B,C,D] y) <int64[4] s = {1, 1, 2, 2}> "
    '{ y = Resize<mode="linear", antialias=1>(x, "", "", s) }': "when it shrinks an axis",
    aspect(6): "ignores keep_aspect_ratio_policy",
    "17 (float[1,8,1] x) => (float[A,B,C] y) { y = DFT<onesided=1>(x) }": "another rank",
    f"17 {SIGNAL} {{ y = DFT<axis=-2>(x) }}": "when axis is negative",
    f"20 {SIGNAL} {{ y = DFT(x) }}": "always transforms axis 1",
    pool(1): "keeps a last window",
    "18 (float[1,1,6] x) => (float[A,B,C] y) "
    '{ y = MaxPool<auto_pad="VALID", ceil_mode=1, kernel_shape=[2], strides=[3]>(x) }': "last",
    upsampling("N", 'auto_pad="SAME_UPPER"'): "ignores the padding",
    upsampling("N", "output_shape=[9]"): "ignores the padding",
    indices(1): "storage_order=1",
    suppression(0): "do not overlap",
    UNEVEN_SPLIT: "parts",
    "17 (float[8] x) => (float[A] y) { y = Unique<sorted=0>(x) }": "ignores sorted=0",
    f"25 {HEADS} {{ y = Attention<left_window_size=1>(q, k, k) }}": "left_window_size=1",
    f"25 {HEADS} {{ y = Attention<right_window_size=0>(q, k, k) }}": "right_window_size=0",
    f'23 {HEADS} {{ y, a, b = Attention<is_causal=1>(q, k, k, "", p, p) }}': "the causal mask",
    "29 () => (float[8] y) <int64 n = {8}> { y = HammingWindow(n) }": "alpha=25/46",
    f"29 {MATRIX} {{ y = MeanVarianceNormalization<axes=[1], epsilon=1.0>(x) }}": "epsilon",
    "17 (int64[3] x) => (int64[3] y) <int64 k = {5000000000}> { y = Mul(x, k) }": "in 32 bits",
}

AGREEING = [
    f"17 {MATRIX} {{ y = Relu(x) unused = Det(x) }}",
    f"18 {MATRIX} <float r = {{0}}, bool t = {{0}}> {{ u = Identity(t) y = Dropout(x, r, u) }}",
    "17 (float[1,3] x) => (float[3] y) { y = Squeeze(x) }",
    "18 (float[N,2] x) => (float[A,B,C] y) { a = Shape<start=1>(x) y = Unsqueeze(x, a) }",
    f"17 (float[2,2] x) => (float[] y) <bool c = {{0}}> {{ {branches('c', 'Relu(x)', SUM)} }}",
    f"18 (float[N,3] x) => (float[A,B] y) {FIRST} "
    "{ s = SplitToSequence<axis=1>(x) y = SequenceAt(s, i) }",
    "18 (float[2] x) => (float[A] y) "
    "{ s = SequenceEmpty() t = SequenceInsert(s, x) y = ConcatFromSequence<axis=0>(t) }",
    blocks(4),
    recurrent("LSTM", 4, ', activations=["Sigmoid", "Relu", "Relu"]'),
    resize('mode="linear", antialias=1', 2),
    resize('mode="cubic"', 2),
    aspect(4),
    pool(0),
    indices(0),
    upsampling(2, 'auto_pad="SAME_UPPER"'),
    upsampling("N", 'auto_pad="SAME_UPPER"', width=2),
    upsampling("N", "output_shape=[9], pads=[1,1]"),
    suppression(0.5),
    with_state(1),
    '18 (float[3,3] x) => (float y) { y = Einsum<equation="ii->">(x) }',
    '18 (float[3,3] x) => (float[A] y) { y = Einsum<equation="ij,jj">(x, x) }',
    f'20 {SIGNAL} <int64 a = {{-3}}> {{ y = DFT(x, "", a) }}',
    f'23 {HEADS} {{ y, a, b = Attention<is_causal=1>(q, q, q, "", p, p) }}',
    "17 () => (float[8] y) <int64 n = {8}> { y = HammingWindow(n) }",
]

COMPILING = [
    picking(3),
    with_state("N", ", clip=1.0"),
    "18 (float[N,2] x, bool[2] c) => (float[A,B] y) { y = Compress<axis=1>(x, c) }",
    rotary("<interleaved=0>"),
    "13 (int32[2] x) => (int32[2] y) { y = Mod(x, x) }",
    "21 (float[4] x) => (uint8[4] y) <float s = {0.1}> { y = QuantizeLinear(x, s) }",
    packed_gather("Identity(d)"),
    "18 (seq(float[2]) s) => (seq(float[2]) y) { y = Identity(s) }",
    "18 (float[3,2] x, int64[1] a) => (float[A] y) { y = ReduceMax<keepdims=0>(x, a) }",
    f"17 (float[2] x, bool c) => (float[] y) {{ {branches('c', 'Relu(x)', SUM)} }}",
    "15 (float16[2,3] x, float16[3] s) => (float16[2,3] y) "
    "{ y = BatchNormalization(x, s, s, s, s) }",
    "17 (float16[2,3] x, float16[3] s) => (float16[2,3] y) { y = LayerNormalization(x, s) }",
    "23 (float16[1,2,3,4] q) => (float16[1,2,3,4] y) { y = Attention(q, q, q) }",
]
