"""What Triton refuses or takes, apart from the types and dims of the model."""

import onnx
import pytest

import shapeir as api
from tests.triton.test_triton import MIXING, RELU, TABLE, config, parsed

STATEFUL = """g (float[batch,6] x, int32[batch,1] start, float[batch,6] h)
    => (float[batch,6] y, float[batch,6] h2)
    { s = Cast<to=1>(start)  k = Mul(h, s)  y = Add(x, k)  h2 = Relu(y) }"""
START = "int32_false_true: [0, 1]"
ZEROS = 'name: "z" data_type: TYPE_FP32 dims: 6 zero_data: true'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "served" / "1").mkdir(parents=True)
    return tmp_path / "served"


@pytest.fixture
def said(folder):
    """Check a config in a model repository, or at `place`, and return Triton's findings."""

    def check(text, graph=RELU, place="config.pbtxt"):
        onnx.save(parsed(graph), model := folder / "1" / "model.onnx")
        (path := folder / place).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        findings = [f for f in api.check(model, triton=path).findings if "triton" in f.code]
        assert all(f.node or f.facts for f in findings)
        return [f"{f.severity}: {f.message}; {f.help}" for f in findings]

    return check


def assert_says(findings, expected):
    assert len(findings) == bool(expected), findings
    assert all(finding.startswith("error") and expected in finding for finding in findings)


def warmup(data="data_type: TYPE_FP32 dims: 6 zero_data: true", rows=1, key="x"):
    inputs = f'inputs {{ key: "{key}" value {{ {data} }} }}'
    return f'model_warmup {{ name: "w" batch_size: {rows} {inputs} }}'


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'


def accelerator(device, body):
    return f"optimization {{ execution_accelerators {{ {device}_execution_accelerator {body} }} }}"


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("dynamic_batching { max_queue_delay: 1 }", "mean 'max_queue_delay_microseconds'"),
        ("Backend: 'onnxruntime'", "line 3 of the config has the unknown field 'Backend'"),
        ("preferred_batch_size: [4]", "a field of dynamic_batching and sequence_batching.oldest"),
        ("newer [{ a: -1.5 b { c: X d: 'e' } }]", "unknown field 'newer'"),
        ('backend: "onnxruntime" platform: "onnxruntime_onnx"', None),
        ('backend: "" backend: "onnxruntime"', None),
        ('backend: "onnxruntime_onnx"', "the name of the platform"),
        ('backend: "onnxruntime" platform: "onnxruntime"', "the name of the backend"),
        ('default_model_filename: "net.onnx"', "backend is missing"),
        ('runtime: "libtriton_onnxruntime.so"', None),
        ('runtime: "onnxruntime"', "no library"),
        ("ensemble_scheduling {}", "ensemble"),
        ("version_policy { latest {} }", "selects no version"),
        ("version_policy { all {} }", None),
        ("version_policy { specific { versions: [1, 2] } }", None),
        ("dynamic_batching { preferred_batch_size: [8, 9] }", "9 is above"),
        ("dynamic_batching { preferred_batch_size: 0 }", "0 is below 1"),
        ("sequence_batching { oldest { preferred_batch_size: 9 } }", "9 is above"),
        ("sequence_batching { direct { minimum_slot_utilization: 1.5 } }", "from 0 to 1"),
        ("dynamic_batching { priority_levels: 2 }", "default_priority_level names level 0"),
        ("dynamic_batching { default_priority_level: 3 }", None),
        (
            "dynamic_batching { priority_levels: 2 default_priority_level: 2"
            " priority_queue_policy { key: 3 value {} } }",
            "priority_queue_policy names level 3",
        ),
        (
            "dynamic_batching { preserve_ordering: true priority_levels: 2"
            " default_priority_level: 1 }",
            "one priority level",
        ),
        (
            "dynamic_batching { preserve_ordering: true default_queue_policy"
            " { timeout_action: DELAY default_timeout_microseconds: 5 } }",
            "cannot be DELAY",
        ),
        ("response_cache { enable: true }", None),
        ("response_cache { enable: true } sequence_batching {}", "response_cache"),
        ("response_cache { enable: 1 } model_transaction_policy { decoupled: t }", "decoupled"),
        ("model_metrics { metric_control {} }", "metric_control"),
        ("instance_group { kind: KIND_GPU gpus: [0, 7] }", None),
        ("instance_group { kind: 2 gpus: 0 }", "KIND_CPU, so it cannot list gpus"),
        ('instance_group { profile: "0" }', "only for TensorRT"),
        (accelerator("cpu", '{ name: "mkl" }'), "'mkl' is unknown"),
        (accelerator("gpu", '{ name: "migraphx" }') + "instance_group { kind: KIND_GPU }", None),
        (accelerator("gpu", '{ name: "trt" }') + "instance_group { kind: KIND_CPU }", None),
        (accelerator("gpu", '{ name: "trt" }') + "instance_group { kind: KIND_GPU }", "'trt'"),
        (parameter("execution_mode", "1") + parameter("ours", "anything"), None),
        (parameter("execution_mode", "10"), "must be 0 or 1"),
        (parameter("intra_op_thread_count", "auto"), "must be an integer"),
        (parameter("enable_mem_arena", "OFF"), None),
        (parameter("enable_mem_pattern", "yes"), "must be true or false"),
        ('batch_output { target_name: "y" source_input: "x" }', None),
        ('batch_output { target_name: "y" }', "one source_input"),
        ('batch_output { target_name: "y" source_input: "z" }', "no input of the config"),
        ('batch_output { target_name: "z" source_input: "x" }', "no output of the config"),
        (warmup(rows=8), None),
        (warmup("dims: 5", rows=0), None),
        (warmup(rows=9), "above the max_batch_size"),
        (warmup("data_type: TYPE_FP32 dims: [1, 6] zero_data: true"), "leave out the batch"),
        (warmup("data_type: TYPE_FP32 dims: -1 random_data: true"), "a size for each"),
        (warmup("data_type: TYPE_FP16 dims: 6 zero_data: true"), "is TYPE_FP16"),
        (warmup("data_type: TYPE_FP32 dims: 6"), "needs zero_data"),
        ("model_warmup { batch_size: 1 }", "warm-up 1 lacks input 'x'"),
    ],
)
def test_a_setting(said, more, expected):
    assert_says(said(config(8, more=more)), expected)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ("dims: 6 format: FORMAT_NHWC", "needs 3 dims"),
        ("dims: [1, 2, 3] reshape { shape: 6 } format: FORMAT_NCHW", None),
        ("dims: 6 is_shape_tensor: true", "only for TensorRT"),
        ("dims: 6 is_shape_tensor: false", None),
        ("dims: 0x6", None),
    ],
)
def test_an_option_of_an_input(said, x, expected):
    assert_says(said(config(8, x)), expected)


def test_a_config_whose_only_field_is_misspelt(said):
    assert_says(said('inputs [{ name: "x" }]'), "did you mean 'input'?")


def test_preferred_sizes_are_checked_before_the_config_is_completed(said):
    assert_says(said("dynamic_batching { preferred_batch_size: 2 }"), "max_batch_size of 0")


def test_completing_with_a_batch_needs_one_in_every_tensor(said):
    graph = "g (float[batch,6] x) => (float[batch,6] y, int64[2] s) { y = Relu(x) s = Shape(x) }"
    assert said(config(8), graph) == []
    text = 'max_batch_size: 8 output { name: "y" data_type: TYPE_FP32 dims: 6 }'
    assert_says(said(text, graph), "output 's' has no dynamic axis 0")


@pytest.mark.parametrize(("size", "expected"), [(4, None), (5, "at batch=2 and n=5, where")])
def test_a_warmup_runs_the_model(said, size, expected):
    more = warmup(f"data_type: TYPE_FP32 dims: {size} zero_data: true", rows=2)
    assert_says(said(config(8, "dims: -1", "dims: -1", more), TABLE), expected)


def sequences(control=START, initial=ZEROS, more=""):
    state = 'input_name: "h" output_name: "h2" data_type: TYPE_FP32 dims: 6'
    batching = f"""sequence_batching {{ control_input {{ name: "start" control {{ {control} }} }}
        state {{ {state} initial_state {{ {initial} }} }} }}"""
    return config(8, more=batching + more)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (sequences(), None),
        (sequences("kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32"), None),
        (sequences("kind: CONTROL_SEQUENCE_CORRID"), "whose data_type must be"),
        (sequences("fp32_false_true: [0, 1]"), "has TYPE_FP32 in the config"),
        (sequences("int32_false_true: 1"), "two values"),
        (sequences("data_type: TYPE_INT32"), "exactly one of"),
        (sequences(initial=ZEROS.replace('name: "z"', "")), "has no name"),
        (sequences(initial=ZEROS.replace("6", "5")), "has dims [5]"),
        (sequences(initial=ZEROS.replace("FP32", "FP16")), "data_type TYPE_FP16"),
        (sequences(initial=ZEROS.replace("zero_data: true", "")), "needs zero_data"),
        (sequences(initial=ZEROS.replace("zero_data: true", 'data_file: "h"')), "initial_state/h"),
        (sequences(more=warmup()), "lacks input 'start' and 'h'"),
    ],
)
def test_a_sequence(said, text, expected):
    assert_says(said(text, STATEFUL), expected)


def test_a_control_has_one_value_for_each_row(said):
    graph = STATEFUL.replace("int32[batch,1]", "int32[batch,6]")
    assert_says(said(sequences(), graph), "control 'start' is [-1, 6]")


NAMED = 'backend: "onnxruntime" '
IN_A_REPOSITORY = [
    (config(8, more='name: "other"'), "the model's folder, 'served'"),
    (config(8, y='dims: 6 label_filename: "labels.txt"'), "names labels.txt"),
    (config(8, y='dims: 6 label_filename: "../labels.txt"'), "outside"),
    (config(8, more=NAMED + 'default_model_filename: "net.onnx"'), "lacks 1/net.onnx"),
    (config(8, more="version_policy { specific { versions: 2 } }"), "selects 2"),
    (config(8, more=warmup('data_type: TYPE_FP32 dims: 6 input_data_file: "x"')), "warmup/x"),
]


@pytest.mark.parametrize(("text", "expected"), IN_A_REPOSITORY)
def test_files_and_the_name_count_only_in_a_model_repository(said, text, expected):
    assert_says(said(text), expected)
    assert_says(said(text, place="configs/small.pbtxt"), expected)
    assert said(text, place="loose/config.pbtxt") == said(text, place="draft.pbtxt") == []


def test_files_that_are_there(said, folder):
    (folder / "warmup").mkdir()
    (folder / "labels.txt").write_text("cat")
    (folder / "warmup" / "x").write_bytes(bytes(24))
    more = 'name: "served" ' + warmup('data_type: TYPE_FP32 dims: 6 input_data_file: "x"')
    text = config(8, y='dims: 6 label_filename: "labels.txt"', more=more)
    assert said(text) == []
    (folder / "warmup" / "x").write_bytes(bytes(23))
    assert_says(said(text), "needs 24 bytes")


def test_a_byte_order_mark_is_named_and_the_rest_is_checked(said):
    mark, rows = said(config(8, more="dynamic_batching {}").encode("utf-8-sig"), MIXING)
    assert "byte order mark" in mark and "rows of a batch mix" in rows


def test_a_comment_may_have_any_encoding(said):
    assert said(config(8, more="# größe “x”").encode("cp1252")) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_batch_size:\u00a08", "1:16 : the character 'no-break space'"),
        ("name: “m”", "left double quotation mark"),
        ("// note", "a comment starts with #"),
        ("max_batch_size = 8", "`name: value`"),
        ("max_batch_size: ${batch}", "placeholder"),
        ("max_batch_size: +8", "expected an integer"),
        ("max_batch_size: 8.0", "expected an integer"),
        ("max_batch_size: [8]", "not a list"),
        ("max_batch_size: 2147483648", "int32"),
        ("backend: onnxruntime", "in quotes"),
        ("input { dims: [4,] }", "ends with a comma"),
        ("input [{} {}]", "expected a comma"),
        ("input { dims [4] }", "expected a colon"),
        ('input { data_type: "TYPE_FP32" }', "without quotes"),
        ("input { optional: TRUE }", "true or false"),
        ("instance_group { kind: gpu }", "KIND_GPU"),
        ("dynamic_batching { max_queue_delay_microseconds: -1 }", "uint64"),
        ("dynamic_batching {} dynamic_batching {}", "more than once"),
        ("dynamic_batching {} sequence_batching {}", "only one"),
        ("dynamic_batching {", "closes 'dynamic_batching'"),
        ('{"name": "m"}', "JSON"),
        ("backend: 'x'".encode("utf-16"), "UTF-16"),
    ],
)
def test_text_that_triton_cannot_parse_is_refused_with_its_cause(said, text, cause):
    with pytest.raises(api.ShapeirError) as error:
        said(text)
    assert cause in str(error.value)


def test_bfloat16_needs_a_recent_backend(said):
    graph = "g (bfloat16[batch,6] x) => (bfloat16[batch,6] y) { y = Identity(x) }"
    [finding] = said(config(8).replace("FP32", "BF16"), graph)
    assert finding.startswith("warning") and "March 2026" in finding


def test_nothing_is_folded_if_optimization_is_off(said):
    graph = """g (float[batch,6] x) => (float[?,?] y) <int64[2] a = {1, 1}, int64[2] b = {1, 2}>
        { r = Max(a, b)  y = Tile(x, r) }"""
    off = "optimization { graph { level: 2 } }"
    assert said(config(8, y="dims: 12"), graph) == []
    assert said(config(8, y="dims: -1", more=off), graph) == []
    assert_says(said(config(8, y="dims: 12", more=off), graph), "output 'y' is [-1, 12]")
