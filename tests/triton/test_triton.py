import runpy
from importlib.metadata import distribution

import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor

import shapeir as api
from shapeir.triton.reading import parse_config
from shapeir.triton.schema import CONFIG, ONE_OF
from tests.command import shapeir

# Importing `tritonclient.grpc` would need grpcio, and the schema alone does not.
_FILE = distribution("tritonclient").locate_file("tritonclient/grpc/model_config_pb2.py")
SCHEMA = runpy.run_path(str(_FILE))
SCALARS = ("string", "bool", "int32", "int64", "uint32", "uint64", "float", "double")

RELU = "g (float[batch,6] x) => (float[batch,6] y) { y = Relu(x) }"
MIXING = "g (float[batch,6] x) => (float[batch,6] y) { y = Softmax<axis=0>(x) }"
TURNED = "g (float[batch,n] x) => (float[n,batch] y) { y = Transpose(x) }"
SUMS = """g (float[batch,6] x) => (float[batch] y) <int64[1] a = {1}>
    { y = ReduceSum<keepdims=0>(x, a) }"""
SCALED = "g (float[batch,6] x, float s) => (float[batch,6] y) { y = Mul(x, s) }"
DEFAULT = """g (float[batch,2] x, float[2] w) => (float[batch,2] y) <float[2] w = {1, 2}>
    { y = Mul(x, w) }"""
TABLE = """g (float[batch,n] x) => (float[batch,n] y)
    <float[4] t = {1, 2, 3, 4}, int64[1] zero = {0}>
    { n = Shape<start=1>(x)  p = Slice(t, zero, n)  y = Add(x, p) }"""
FROZEN = "g (float[batch,6] x) => (float[?,?] y) <int64[2] s = {1, 6}> { y = Reshape(x, s) }"
TWO = "g (float[a,6] x, float[b,6] z) => (float[?,12] y) { y = Concat<axis=1>(x, z) }"
TEXT = "g (string[batch,1] x) => (string[batch,1] y) { y = Identity(x) }"


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')


@pytest.fixture
def written(tmp_path):
    """Write a config, which must pass its own check, and read it with Triton's schema."""

    def write(graph, *flags):
        model, config = tmp_path / "model.onnx", tmp_path / "config.pbtxt"
        onnx.save(parsed(graph) if isinstance(graph, str) else graph, model)
        assert shapeir("contract", model, "--format", "triton", "-o", config, *flags).status == 0
        assert not [f for f in api.check(model, triton=config).findings if "triton" in f.code]
        return text_format.Parse(config.read_text(), SCHEMA["ModelConfig"]())

    return write


@pytest.fixture
def found(tmp_path):
    def check(graph, text, **options):
        (config := tmp_path / "config.pbtxt").write_text(text)
        report = api.check(parsed(graph), triton=config, **options)
        return [f"{f.code}: {f.message}" for f in report.findings if "triton" in f.code]

    return check


def config(most, x="dims: [6]", y="dims: [6]", more=""):
    return f"""max_batch_size: {most}
        input [{{ name: "x" data_type: TYPE_FP32 {x} }}]
        output {{ name: "y", data_type: TYPE_FP32, {y} }} {more}"""


@pytest.mark.parametrize(
    ("graph", "flags", "most", "joins", "inputs", "output"),
    [
        (RELU, ["--dim", "batch=1..16"], 16, True, [[6]], [6]),
        (RELU, ["--dim", "batch=8"], 8, True, [[6]], [6]),
        (RELU, [], 0, False, [[-1, 6]], [-1, 6]),
        (MIXING, ["--dim", "batch=1..16"], 16, False, [[6]], [6]),
        (TURNED, ["--dim", "batch=1..16"], 0, False, [[-1, -1]], [-1, -1]),
        (SUMS, ["--dim", "batch=1..4"], 4, True, [[6]], [1]),
        (SCALED, ["--dim", "batch=1..4"], 0, False, [[-1, 6], [1]], [-1, 6]),
        (DEFAULT, ["--dim", "batch=1..4"], 4, True, [[2]], [2]),
        (TABLE, ["--dim", "batch=1..4", "--dim", "n=3"], 4, True, [[3]], [-1]),
        (FROZEN, [], 0, False, [[1, 6]], [1, 6]),
        (TWO, ["--batch", "a", "--dim", "a=1..4"], 4, True, [[6], [6]], [12]),
        (TEXT, ["--dim", "batch=1..2"], 2, True, [[1]], [1]),
    ],
)
def test_a_written_config(written, graph, flags, most, joins, inputs, output):
    made = written(graph, *flags)
    assert (made.max_batch_size, made.HasField("dynamic_batching")) == (most, joins)
    assert [[*entry.dims] for entry in made.input] == inputs
    assert [*made.output[0].dims] == output
    assert made.output[0].HasField("reshape") == (graph is SUMS)


def test_inputs_with_unrelated_first_axes_get_no_batching(written):
    graph = """g (float[batch,4] text, float[images,4] image) => (float[batch,images] y)
        { t = Transpose(image)  y = MatMul(text, t) }"""
    made = written(graph, "--dim", "batch=1..8")
    assert (made.max_batch_size, [[*entry.dims] for entry in made.input]) == (0, [[-1, 4]] * 2)


ROWS = "s = Shape(x)  n = Gather(s, first)  rows = Unsqueeze(n, zero)"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Max(ones, twice)  y = Tile(x, r)", [-1, 8]),
        (
            """z = ConstantOfShape<value=int64[1]{0}>(two)
               p = Concat<axis=0>(z, twice)  y = Pad(x, p)""",
            [-1, 6],
        ),
        ("r = Shape(w)  y = Tile(x, r)", [-1, 12]),
        ("s = Shape(x)  r = Min(s, twice)  y = Tile(x, r)", [-1, -1]),
        (f"{ROWS}  t = Concat<axis=0>(rows, rest, two)  y = Reshape(x, t)", [-1, 2, 2]),
        (
            f"{ROWS}  r = Relu(x)  t = Concat<axis=0>(rows, rest, two)  y = Reshape(r, t)",
            [-1, 2, 2],
        ),
        (f"{ROWS}  t = Concat<axis=0>(two, rest, rows)  y = Reshape(x, t)", [-1, -1, -1]),
        (
            """c = Equal(two, two)  y = If(c) <
               then_branch = a () => (float[?,?] u) { u = Tile(x, twice) },
               else_branch = b () => (float[?,?] v) { v = Relu(x) }>""",
            [-1, 8],
        ),
    ],
)
def test_an_output_has_the_dims_that_onnxruntime_reports_after_folding(written, nodes, expected):
    model = parsed(f"""g (float[batch,4] x) => (float[{",".join("?" * len(expected))}] y)
        <int64[2] ones = {{1, 1}}, int64[2] twice = {{1, 2}}, int64[1] two = {{2}},
         int64 first = {{0}}, int64[1] zero = {{0}}, int64[1] rest = {{-1}},
         float[1,3] w = {{1, 2, 3}}> {{ {nodes} }}""")
    (output,) = onnxruntime.InferenceSession(model.SerializeToString()).get_outputs()
    assert [dim if isinstance(dim, int) else -1 for dim in output.shape] == expected
    assert [*written(model).output[0].dims] == expected


def test_names_are_escaped(written):
    model, name = parsed(RELU), 'a"b\\c\n# é'
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    assert written(model).input[0].name == name


@pytest.mark.parametrize("declared", ["[batch,6]", "[]"])
def test_an_output_of_an_operator_that_onnx_lacks_has_its_dims(written, declared):
    model = parsed(f"g (float[batch,6] x) => (float{declared} y) {{ y = com.microsoft.Gelu(x) }}")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert [*written(model).output[0].dims] == [-1, 6]


def table_of(message):
    """Return a message of Triton's own schema in the notation of ours."""
    names = {getattr(FieldDescriptor, f"TYPE_{name.upper()}"): name for name in SCALARS}
    table = {}
    for field in message.fields:
        if field.enum_type:
            kind = tuple(
                value.name for _, value in sorted(field.enum_type.values_by_number.items())
            )
        else:
            kind = table_of(field.message_type) if field.message_type else names[field.type]
        table[field.name] = [kind] if field.default_value == [] else kind
    for choice in message.oneofs:
        fields = {field.name for field in choice.fields}
        assert len(fields) == 1 or any(fields <= group for group in ONE_OF)
    return table


def test_the_schema_is_that_of_triton():
    theirs = table_of(SCHEMA["ModelConfig"].DESCRIPTOR)
    theirs["ensemble_scheduling"]["max_inflight_requests"] = "uint32"  # newer than this client
    assert theirs == CONFIG


@pytest.mark.parametrize(
    "graph",
    [
        "g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }",
        "g (float[] x) => (float[] y) { y = Relu(x) }",
    ],
)
def test_a_model_that_triton_cannot_serve_gets_no_config(tmp_path, graph):
    onnx.save(parsed(graph), model := tmp_path / "model.onnx")
    result = shapeir("contract", model, "--format", "triton")
    assert (result.status, result.out) == (2, "")
    assert "Triton cannot serve this model: input 'x'" in result.err


JOIN = "dynamic_batching { preferred_batch_size: [2, 4] }"
W = 'input { name: "w" data_type: TYPE_FP32 dims: 2 %s }'
S = 'input { name: "s" data_type: TYPE_FP32 dims: 1 }'


@pytest.mark.parametrize(
    ("graph", "text", "expected"),
    [
        (RELU, config(8, more=JOIN), None),
        (RELU, config(0, "dims: 3 dims: 6", "dims: [-1, 6]"), None),
        (RELU, config(8, "dims: [2, 3] reshape: { shape: [6] }"), None),
        (RELU, config(8, "dims: [2, 4] reshape: { shape: [6] }"), "load: input 'x' has dims"),
        (RELU, config(8, "dims: [7]"), "load: input 'x' is [-1, 7]"),
        (RELU, config(8, "dims: [-1]"), "load: input 'x' is [-1, -1]"),
        (RELU, config(8, "dims: [-1, 6]"), "load: input 'x' is [-1, -1, 6]"),
        (RELU, config(8, ""), "load: input 'x' has no dims"),
        (RELU, config(0, "dims: [3, 6]", "dims: [3, 6]"), "load: output 'y' is [3, 6]"),
        (RELU, config(8).replace("FP32", "FP16", 1), "load: input 'x' has TYPE_FP16"),
        (RELU, config(8).replace('"y"', '"z"'), "load: the config has output 'z'"),
        (RELU, config(8, "dims: 6 optional: true"), "load: input 'x' is optional"),
        (RELU, config(8, more='backend: "tensorrt"'), "load: the config is for 'tensorrt'"),
        (RELU, config(8, more="dynamic_batchng {}"), "load: line 3 of the config has the unknown"),
        (MIXING, config(8), None),
        (MIXING, config(1, more="dynamic_batching {}"), None),
        (MIXING, config(8, more=JOIN), "batching: dynamic_batching joins"),
        (MIXING.replace("batch", "rows"), config(8, more=JOIN), "batching: dynamic_batching"),
        (MIXING, 'backend: "onnxruntime"', "batching: dynamic_batching joins"),
        (TURNED, config(8, "dims: -1", "dims: -1"), "batching: Triton treats axis 0"),
        (SCALED, config(0, "dims: [-1, 6]", "dims: [-1, 6]"), "load: the config lacks input 's'"),
        (SCALED, config(8, more=S), "batching: input 's' is a scalar"),
        (DEFAULT, config(0, "dims: [1, 2]", "dims: [-1, 2]", W % "optional: true"), None),
        (DEFAULT, config(0, "dims: [1, 2]", "dims: [-1, 2]", W % ""), "load: input 'w' has a"),
        (TABLE, config(8, "dims: 4", "dims: -1"), None),
        (TABLE, config(8, "dims: 5", "dims: -1"), "size: the config asks for batches of 1 to 8"),
        (FROZEN, config(0, "dims: [2, 6]", "dims: [1, 6]"), "size: the config asks for batch=2"),
        (FROZEN, config(8), "load: output 'y' is [1, 6], and a max_batch_size"),
    ],
)
def test_a_config_is_held_against_the_model(found, graph, text, expected):
    text_format.Parse(text.replace("batchng", "batching"), SCHEMA["ModelConfig"]())
    findings = found(graph, text)
    assert len(findings) == bool(expected)
    assert all(finding.startswith(f"triton-{expected}") for finding in findings)


def test_every_batch_up_to_the_largest_must_work(found):
    graph = """g (float[batch,6] x) => (float[batch,6] y)
        <float[4,1] t = {1, 2, 3, 4}, int64[1] zero = {0}>
        { n = Shape<end=1>(x)  p = Slice(t, zero, n)  y = Add(x, p) }"""
    assert found(graph, config(4)) == []
    [finding] = found(graph, config(5), dim="batch=1..2")
    assert finding.startswith("triton-size") and "batch=5" in finding


def test_a_config_is_read_as_people_write_it(tmp_path):
    onnx.save(parsed(RELU), model := tmp_path / "model.onnx")
    more = """# it's a comment
        instance_group [ { count: 2, kind: KIND_GPU, gpus: [0, 1] }, { kind: KIND_CPU } ]
        parameters { key: "a#b" value: { string_value: 'x' "y" } };
        optimization: < priority: PRIORITY_MAX > model_warmup [ ]"""
    for dims, status in (("dims: [ 6 ]", 0), ("dims: [ 5 ]", 1)):
        text = config(8, dims, more=more).replace("\n", "\r\n")
        (path := tmp_path / "config.pbtxt").write_bytes(text.encode())
        assert shapeir("check", model, "--triton", path).status == status


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"input [ { dims: [3", "is not valid: 1:"),
        (b"\ninput { data_type: TYPE_FLOAT32 }", "2:20"),
        (b'{"name": "m"}', "is not valid"),
        (b"colour: RED", "none of the fields"),
        (b"max_batch_size: 1 max_batch_size: 2", "more than once"),
        (b"a {" * 5000, "nested too deeply"),
        (b"\xff\xfe", "not UTF-8"),
        (None, "no such file"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_a_clear_error(tmp_path, content, reason):
    onnx.save(parsed(RELU), model := tmp_path / "model.onnx")
    if content:
        (tmp_path / "config.pbtxt").write_bytes(content)
    result = shapeir("check", model, "--triton", tmp_path / "config.pbtxt")
    assert result.status == 2
    assert reason in result.err and "internal error" not in result.err


def test_the_config_key_names_a_file_that_is_never_replaced(tmp_path):
    onnx.save(parsed(RELU), model := tmp_path / "model.onnx")
    (path := tmp_path / "config.pbtxt").write_text(text := config(8, "dims: 7"))
    (settings := tmp_path / "shapeir.toml").write_text('triton = "config.pbtxt"')
    assert shapeir("check", model, "--config", settings).status == 1
    result = shapeir("check", model, "--config", settings, "-o", path)
    assert (result.status, path.read_text()) == (2, text)
    assert "the Triton config" in result.err


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(end):
    assert parse_config(f"# note{end}max_batch_size: 8").max_batch_size == 8
