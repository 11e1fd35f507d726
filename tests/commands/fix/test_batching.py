"""Each model gets a dynamic batch, and is then compared with the original in onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from shapeir.analysis.shapes import Sizes
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.batch import make_batch_dynamic
from shapeir.graph.loading import load
from shapeir.ops import rule_book
from tests.commands.fix.static_models import is_joined

HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'
CASES = Path(__file__).parents[2] / "cases"
MODELS = Path(__file__).parent / "batching_models"


def ints(*numbers):
    return f"Constant<value=int64[{len(numbers)}] {{{','.join(map(str, numbers))}}}>()"


def floats(shape, *numbers):
    numbers = numbers or [index * 0.37 % 1 for index in range(np.prod(shape))]
    return f"Constant<value=float{list(shape)} {{{','.join(map(str, numbers))}}}>()"


def model(inputs, body, functions=""):
    return onnx.parser.parse_model(f"{HEADER} g ({inputs}) => (float[] y) {{ {body} }} {functions}")


def parsed(graph):
    return onnx.parser.parse_model(f"{HEADER} g {graph}")


def repaired(original, *batch):
    graph = load(original)
    repair = make_batch_dynamic(graph, rule_book(), Sizes(batch=batch))
    return graph.file.proto, repair


def run(proto, feeds):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)[0]


def assert_same_rows(original):
    result, repair = repaired(original)
    assert repair.undecided is None
    axes, random = dict(repair.axes), np.random.default_rng(0)
    shapes = {
        value.name: [
            repair.step if axes.get(value.name) == axis else dim.dim_value or 5
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        ]
        for value in original.graph.input
    }
    feeds = [{n: random.random(shape, np.float32) for n, shape in shapes.items()} for _ in range(3)]
    parts = [run(original, feed) for feed in feeds]
    whole = run(result, {n: np.concatenate([f[n] for f in feeds], at) for n, at in axes.items()})
    assert is_joined(whole, parts, repair.step)
    assert repaired(result)[1].changes == ()
    return result, repair


SHIFTED = "m=ReduceMax<keepdims=0>(x) d=Sub(x,m)"
MENDED = {
    "merged batch": (
        "float[2,3,4] x",
        f"a={ints(6, 4)} f=Reshape(x,a) s=Softmax(f) b={ints(2, 12)} y=Reshape(s,b)",
    ),
    "batch as the inner factor": (
        "float[1,3,4] x",
        f"t=Transpose<perm=[1,0,2]>(x) a={ints(3, 4)} f=Reshape(t,a) w={floats((3, 4))} s=Add(f,w)"
        f" b={ints(3, 1, 4)} r=Reshape(s,b) y=Transpose<perm=[1,0,2]>(r)",
    ),
    "its shape as indices": (
        "float[1,3] x",
        f"s=Shape(x) t={floats((5,))} g=Gather(t,s) r=ReduceSum(g) y=Mul(x,r)",
    ),
    "its shape as the start of a slice": (
        "float[1,3] x",
        f"s=Shape<end=1>(x) t={floats((5,))} e={ints(5)} g=Slice(t,s,e) r=ReduceSum(g) y=Mul(x,r)",
    ),
    "a row repeated by its shape": (
        "float[1,2] x",
        "z=Constant<value_int=0>() q=Gather(x,z) s=Shape(q) y=Tile(q,s)",
    ),
    "class token": ("float[1,3,2] x", f"t={floats((1, 1, 2))} y=Concat<axis=1>(t,x)"),
    "folded tokens": ("float[2,3,2] x", f"t={floats((2, 1, 2), 1, 2, 1, 2)} y=Concat<axis=1>(t,x)"),
    "squeezed": (
        "float[1,1,4] x",
        f"s=Squeeze(x) r=Softmax<axis=0>(s) k={ints(0)} y=Unsqueeze(r,k)",
    ),
    "first row": (
        "float[1,3,4] x",
        "z=Constant<value_int=0>() s=Gather(x,z) t=Transpose(s) y=MatMul(s,t)",
    ),
    "transpose written as a reshape": (
        "float[1,3,4] x",
        f"k={ints(3, 1, 4)} t=Reshape(x,k) w={floats((1, 2, 4))} r={floats((1, 2, 2))}"
        f' h={floats((1, 1, 2))} o,y=RNN<hidden_size=2>(t,w,r,"","",h)',
    ),
    "two copies": (
        "float[2,4] x",
        f"n=Neg(x) c=Concat<axis=0>(x,n) r=Relu(c) k={ints(2, 2)} a,b=Split(r,k) y=Sub(a,b)",
    ),
    "slice": ("float[2,4] x", f"a={ints(0, 0)} b={ints(2, 2)} y=Slice(x,a,b)"),
    "resize": ("float[1,1,2,2] x", f's={ints(1, 1, 4, 4)} y=Resize(x,"","",s)'),
    "expand over the batch": ("float[1,3,4] x", f"s={ints(1, 2, 3, 4)} y=Expand(x,s)"),
    "indices": ("float[2,3,4] x", "i=Constant<value=int64[2,2] {0,2,1,2}>() y=GatherND(x,i)"),
    "masked assignment": (
        "float[2,4] x",
        f"h={floats((1,), 0.5)} m=Greater(x,h) f=NonZero(m) i=Transpose(f) v=GatherND(x,i) n=Neg(v)"
        f" s=ScatterND(x,i,n) k={ints(2, 2, 2)} y=Reshape(s,k)",
    ),
    "beams": ("float[2,3] x", f"k={ints(0, 0, 0, 1, 1, 1)} y=Gather(x,k)"),
    "beams of one row": ("float[1,3] x", f"k={ints(0, 0, 0)} y=Gather(x,k)"),
    "copies of the batch by index": (
        "float[2,3] x",
        f"k={ints(0, 1, 0, 1)} g=Gather(x,k) s={ints(2, 2, 3)} r=Reshape(g,s) z={ints(0)}"
        " y=ReduceSum<keepdims=0>(r,z)",
    ),
    "neighbours in the flattened batch": (
        "float[2,3,3] x",
        f"k={ints(2)} v,i=TopK(x,k) o=Constant<value=int64[2,1,1] {{0,3}}>() j=Add(i,o)"
        f" m={ints(-1)} f=Reshape(j,m) s={ints(6, 3)} p=Reshape(x,s) g=Gather(p,f)"
        f" t={ints(2, 6, 3)} y=Reshape(g,t)",
    ),
    "the best token of a dynamic length": (
        "float[2,S,1] x",
        f"n=Shape<start=1,end=2>(x) r={ints(0, 1)} o=Mul(r,n) f=Flatten(x)"
        " b=ArgMax<axis=1,keepdims=0>(f) i=Add(b,o) t=Flatten<axis=2>(x) y=Gather(t,i)",
    ),
    "unpadded and padded again": (
        "float[2,3,2] x, float[2,3] m",
        f"h={floats((1,), 0.5)} c=Greater(m,h) f=NonZero(c) i=Transpose(f) v=GatherND(x,i)"
        f" a={ints(2)} u=Unsqueeze(c,a) s={ints(2, 3, 2)} e=Expand(u,s) g=NonZero(e) j=Transpose(g)"
        f" l={ints(-1)} w=Reshape(v,l) n=Shape<end=1>(j) o={ints(0)} p=Slice(w,o,n)"
        " z=ConstantOfShape(s) y=ScatterND(z,j,p)",
    ),
    "a time step for two copies": (
        "float[1,4] x, float[1,1] t",
        f"n=Neg(x) c=Concat<axis=0>(x,n) m=Mul(c,t) k={ints(1, 1)} a,b=Split(m,k) y=Sub(a,b)",
    ),
    "a factor that broadcasts from the last axis": (
        "float[1,2,4] x, float[1] t",
        f"m=Mul(x,t) w={floats((2, 2, 1))} y=Conv(m,w)",
    ),
    "scalar output": (
        "float[1,4] x",
        f"k={ints(1)} m=ReduceMean(x,k) y=Squeeze(m)",
    ),
    "a maximum that cancels": ("float[2,4] x", f"{SHIFTED} y=Softmax(d)"),
    "a softmax by hand": (
        "float[1,4] x",
        f"{SHIFTED} e=Exp(d) k={ints(1)} s=ReduceSum(e,k) y=Div(e,s)",
    ),
    "other dynamic dims": (
        "float[1,S,4] x",
        f"s=Shape<end=2>(x) k={ints(2, 2)} t=Concat<axis=0>(s,k) r=Reshape(x,t) m=Softmax(r)"
        f" j={ints(1, -1, 4)} y=Reshape(m,j)",
    ),
    "a dynamic dim that works at one size": (
        "float[1,S,4] x",
        f"k={ints(1, 10, 2)} r=Reshape(x,k) y=Softmax<axis=1>(r)",
    ),
    "loop with a constant state": (
        "float[1,4] x",
        f'n=Constant<value_int=2>() z={floats((1, 4))} y=Loop(n,"",z)<body=b'
        " (int64 i,bool d,float[1,4] v) => (bool e,float[1,4] w) { e=Identity(d) a=Add(v,x)"
        f" k={ints(1, 2, 2)} p=Reshape(a,k) q=Softmax(p) j={ints(1, 4)} w=Reshape(q,j) }}>",
    ),
    "scan": (
        "float[2,3,4] x",
        f"z={floats((2, 4), *[0.5] * 8)} l,y=Scan(z,x)"
        "<scan_input_axes=[1], num_scan_inputs=1, body=b"
        " (float[2,4] s,float[2,4] v) => (float[2,4] t,float[2,4] o) { t=Add(s,v) o=Neg(t) }>",
    ),
    "branch on the baked size": (
        "float[1,4] x",
        f"s=Shape<end=1>(x) o={ints(1)} c=Equal(s,o) y=If(c)<then_branch=a () => (float[1,4] p)"
        f" {{ k={ints(1, 4)} p=Reshape(x,k) }}, else_branch=b () => (float[1,4] q) {{ q=Neg(x) }}>",
    ),
}


@pytest.mark.parametrize("name", MENDED)
def test_a_batch_gives_what_the_original_gives_part_by_part(name):
    assert_same_rows(model(*MENDED[name]))


def test_inputs_that_line_up_get_the_batch_too():
    body = f"k={ints(1)} u=Unsqueeze(t,k) m=Mul(x,u) y=Add(m,state)"
    original = model("float[1,4] x, float[1] t, float[2,1,4] state", body)
    assert assert_same_rows(original)[1].axes == (("x", 0), ("t", 0), ("state", 1))
    assert repaired(original, "x:0", "state:1")[1].axes == (("x", 0), ("state", 1))


def test_a_declared_batch_that_works_at_one_size_keeps_its_name():
    text = (CASES / "reshape_hardcoded_batch/model.onnxtxt").read_text()
    _, repair = assert_same_rows(onnx.parser.parse_model(text))
    assert (repair.dim, repair.step) == ("N", 1)


def test_a_model_that_computes_its_sizes_keeps_its_nodes():
    body = f"s=Shape<end=1>(x) k={ints(2, 2)} t=Concat<axis=0>(s,k) y=Reshape(x,t)"
    original = model("float[2,4] x", body)
    assert assert_same_rows(original)[0].graph.node == original.graph.node


def test_only_a_function_that_holds_the_size_is_inlined():
    header = '<domain: "local", opset_import: ["" : 18]>'
    functions = (
        f"{header} Plain (a) => (b) {{ b=Relu(a) }}"
        f"{header} Flat (a) => (b) {{ k={ints(2, 12)} b=Reshape(a,k) }}"
    )
    original = model("float[2,3,4] x", "p=local.Plain(x) y=local.Flat(p)", functions)
    assert [function.name for function in assert_same_rows(original)[0].functions] == ["Plain"]


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[2,4] x", "y=Softmax<axis=0>(x)"),
        ("float[N,4] x", "y=Softmax<axis=0>(x)"),
        ("float[1,4] x", "y=ReduceMean(x)"),
        ("float[2,2] x", "t=Transpose(x) y=Add(x,t)"),
        ("float[2,4] x", f"w={floats((2, 4))} y=Add(x,w)"),
        ("float[2,3] x", f"k={ints(3, 2)} y=Reshape(x,k)"),
        ("float[2,3] x", f"k={ints(1, 0)} y=Gather(x,k)"),
    ],
)
def test_rows_that_mix_are_refused_by_the_name_of_the_node(inputs, body):
    original = model(inputs, body)
    original.graph.node[-1].name = "culprit"
    with pytest.raises(RepairError, match="culprit"):
        repaired(original)


@pytest.mark.parametrize(
    "body",
    [
        "y=Exp(d)",
        "y=Softmax<axis=0>(d)",
        "s=Softmax(d) y=Add(s,m)",
        f"y=Exp(d) k={ints(1)} s=ReduceSum(y,k) q=Div(y,s)",
        f"e=Exp(d) k={ints(1)} s=ReduceSum(e,k) y=Div(s,e)",
    ],
)
def test_a_maximum_that_does_not_cancel_is_refused(body):
    with pytest.raises(RepairError, match="ReduceMax"):
        repaired(model("float[2,4] x", f"{SHIFTED} {body}"))


def test_rows_that_the_original_merges_into_features_are_refused():
    with pytest.raises(RepairError, match="no axis of their own"):
        repaired(model("float[2,4] x", f"k={ints(1, 8)} y=Reshape(x,k)"))


@pytest.mark.parametrize(
    ("first", "second", "picks", "axis"),
    [
        ("N", "1", f"f={ints(1)} v=Reshape(k,f)", 0),
        ("N", "K", f"f={ints(1)} v=Reshape(k,f)", 0),
        ("1", "K", f"f={ints(1)} v=Reshape(k,f)", 0),
        ("N", "1,3", f"f={ints(3, 1)} v=Reshape(k,f)", 0),
        ("1", "2,1,4", "z=Constant<value_int=0>() v=Gather(k,z)", 1),
        ("N", "3,1", "v=Neg(k)", 1),
    ],
)
def test_an_input_that_lines_up_with_nothing_gets_the_batch(first, second, picks, axis):
    body = f"s={ints(1, 3, 4)} r=Reshape(x,s) {picks} y=Mul(r,v)"
    original = model(f"float[{first},3,4] x, float[{second}] k", body)
    result, repair = repaired(original)
    assert repair.axes == (("x", 0), ("k", axis))
    random, shape = np.random.default_rng(0), [*map(int, second.replace("K", "1").split(","))]
    xs, ks = (random.random((3, *dims), np.float32) for dims in ((1, 3, 4), shape))
    whole = run(result, {"x": np.concatenate(xs), "k": np.concatenate(ks, axis)})
    assert is_joined(whole, [run(original, {"x": x, "k": k}) for x, k in zip(xs, ks)], 1)


def test_an_input_that_cannot_have_the_batch_is_shared_only_on_request():
    original = model("float[1,4] x, int64[1] n", f"z={ints(0)} k={ints(1)} y=Slice(x,z,n,k)")
    with pytest.raises(RepairError, match=r"Slice .* also given to 'n'.* --batch x:0"):
        repaired(original)
    assert repaired(original, "x:0")[1].axes == (("x", 0),)


def test_an_index_that_left_its_row_in_a_larger_batch_is_refused_at_run_time():
    body = f"o={ints(0, 3)} j=Add(i,o) k={ints(6)} f=Reshape(x,k) y=Gather(f,j)"
    result, _ = repaired(model("float[2,3] x, int64[2] i", body))
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    assert run(result, {"x": x, "i": np.array([2, 0, 1])}).tolist() == [2, 3, 7]
    for index in (-1, 3):
        with pytest.raises(Exception, match="out of data bounds"):
            run(result, {"x": x, "i": np.array([0, index, 0])})


def stored(name):
    return onnx.parser.parse_model((MODELS / f"{name}.onnxtxt").read_text())


def test_a_negative_index_counts_from_the_end_of_its_own_row():
    result, repair = repaired(stored("last_token_by_negative_index"))
    x = np.arange(12, dtype=np.float32).reshape(2, 6, 1)
    assert repair.undecided is None
    assert run(result, {"x": x, "i": np.array([-1, -1])}).tolist() == [[5], [11]]
    for indices in ([6, 0], [0, -7]):
        with pytest.raises(Exception, match="out of data bounds"):
            run(result, {"x": x, "i": np.array(indices)})


def test_a_mask_that_is_repeated_for_heads_gets_the_batch():
    assert assert_same_rows(stored("mask_left_at_batch_1"))[1].axes == (("x", 0), ("mask", 0))


def test_lengths_that_lose_their_axis_get_the_batch():
    result, _ = repaired(stored("lengths_left_at_batch_1"))
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    assert run(result, {"x": x, "last": np.array([2, 0, -2])}).tolist() == [2, 3, 7]


@pytest.mark.parametrize(
    ("original", "dims"),
    [
        (stored("batch_merged_into_features"), ["batch", 4]),
        (parsed("(float[1,4] x) => (float[4] y) { y=Squeeze(x) }"), ["batch", 4]),
        (parsed("(float[1,1] x) => (float y) { y=Squeeze(x) }"), ["batch"]),
        (parsed("(float[1,3,4] x) => (float[3,4] y) { y=Flatten<axis=2>(x) }"), ["batch", 3, 4]),
    ],
)
def test_the_rows_have_an_axis_of_their_own_in_an_output(original, dims):
    (output,) = assert_same_rows(original)[0].graph.output
    assert [dim.dim_param or dim.dim_value for dim in output.type.tensor_type.shape.dim] == dims


@pytest.mark.parametrize(
    ("step", "nodes", "is_repeated"),
    [
        (1, f"y={floats((1, 3))}", True),
        (2, f"y={ints(5, 5)}", True),
        (2, f"k={ints(2, 3)} y=ConstantOfShape(k)", True),
        (1, "k=Shape(x) y=ConstantOfShape(k)", True),
        (2, "k=Shape(x) y=ConstantOfShape(k)", True),
        (1, f"y={floats((3, 1))}", False),
    ],
)
def test_a_constant_output_follows_the_batch_if_each_row_had_it(step, nodes, is_repeated):
    kind = "int64" if nodes.startswith("y=Constant<value=int") else "float"
    original = parsed(f"(float[{step},4] x) => ({kind}[] y, float[] z) {{ {nodes} z=Neg(x) }}")
    result, _ = repaired(original)
    part = run(original, {"x": np.ones((step, 4), np.float32)})
    whole = run(result, {"x": np.ones((3 * step, 4), np.float32)})
    assert np.array_equal(whole, np.concatenate([part] * 3) if is_repeated else part)


def test_a_constant_output_that_counts_the_rows_is_refused():
    original = parsed(f"(float[2,4] x) => (int64[2] y, float[2,4] z) {{ y={ints(0, 1)} z=Neg(x) }}")
    with pytest.raises(RepairError, match="constant output that may differ"):
        repaired(original)


def test_an_initializer_that_is_an_output_is_repeated():
    text = "(float[1,4] x) => (int64[1] y, float[1,4] z) <int64[1] y = {4}> { z=Neg(x) }"
    assert run(repaired(parsed(text))[0], {"x": np.ones((3, 4), np.float32)}).tolist() == [4] * 3
