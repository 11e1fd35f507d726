import linecache
import os
import re
from collections import OrderedDict, defaultdict, namedtuple
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO

import onnx
import pytest

import shapeir

torch = (import_module if os.environ.get("SHAPEIR_TORCH") == "1" else pytest.importorskip)("torch")
nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore")  # those of the exporter


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def exported(module, *examples, inputs=("x",), outputs=None, batch=True):
    file, axes = BytesIO(), {name: {0: "batch"} for name in inputs if batch}
    names = {"input_names": [*inputs], "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(
        deepcopy(module), examples or (torch.randn(2, 8),), file, dynamo=False, **names
    )
    return onnx.load_from_string(file.getvalue())


def agrees(model, module):
    result = shapeir.verify(model, against=module)
    assert [finding.message for finding in result.findings] == []
    return result.verification.against.agrees


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(8, 16), nn.ReLU(inplace=True), nn.Linear(16, 8)

    def forward(self, x):
        y = self.down(self.act(self.up(x)))
        y += x
        return torch.tanh(y)


def network():
    return nn.Sequential(OrderedDict(first=Block(), second=Block(), third=Block())).eval()


@pytest.mark.parametrize(
    "changed",
    [
        lambda module: module,
        lambda module: module.train(),
        lambda module: module.double(),
        lambda module: module.bfloat16(),
        lambda module: module.half(),
        nn.DataParallel,
        lambda module: torch.jit.script(module),
        lambda module: torch.jit.trace(module, torch.randn(2, 8)),
    ],
)
def test_a_right_export_agrees(changed):
    module = network()
    assert agrees(exported(module), changed(module))


@dataclass
class Scores:
    low: object
    loss: object
    high: object


@pytest.mark.parametrize(
    "packed",
    [
        lambda low, high: (high, [None, (low,)]),
        lambda low, high: {"low": low, "unused": low * 2, "high": high},
        lambda low, high: Scores(low, None, high),
        namedtuple("Pair", ["low", "high"]),
    ],
)
def test_results_are_matched_with_the_outputs(packed):
    class Ends(nn.Module):
        def forward(self, x):
            return self.packed(x - 1, x + 1)

    module = Ends()
    module.packed = lambda low, high: (high, low)
    model = exported(module, outputs=["high", "low"])
    module.packed = packed
    assert agrees(model, module)
    module.packed = lambda low, high: packed(high, low)
    assert not shapeir.verify(model, against=module).ok


def test_a_flattened_state_and_a_dict_are_put_together_again():
    cell, x = nn.LSTMCell(8, 8), torch.randn(2, 8)
    assert agrees(exported(cell, x, (x + 1, x + 2), inputs=["x", "h", "c"]), cell)

    class Keyed(nn.Module):
        def forward(self, batch):
            return batch["a"] - batch["b"]

    assert agrees(exported(Keyed(), {"a": x, "b": x + 1}, {}, inputs=["a", "b"]), Keyed())


def test_padding_is_not_zeroed_by_the_fast_path_of_a_transformer():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 1)

        def forward(self, x):
            return self.encoder(x, src_key_padding_mask=torch.tensor([[False, False, True]]))

    module = Encoder().eval()
    assert agrees(exported(module, torch.randn(1, 3, 8), batch=False), module)


class Stateful(nn.Module):
    """It changes its input, a buffer, a parameter and plain attributes."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout())
        self.register_buffer("steps", torch.zeros(()))
        self.spare = nn.Parameter(torch.ones(1))
        self.seen, self.error = [], None

    def forward(self, x):
        self.steps += 1
        self.spare.data.zero_()
        self.seen.append(torch.is_grad_enabled())
        self.last = self.body(x.mul_(2) / 2) * self.steps
        if self.error:
            raise self.error
        return self.last


def snapshot(module):
    return (
        {name: (id(t), t.tolist()) for name, t in module.state_dict(keep_vars=True).items()},
        [
            (part.training, sorted(vars(part)), [*part._forward_hooks, *part._forward_pre_hooks])
            for part in module.modules()
        ],
        [*module.seen],
    )


@pytest.mark.parametrize("is_right", [True, False])
def test_a_module_in_training_mode_is_compared_in_eval_mode_and_left_as_it_was(is_right):
    module = Stateful()
    model = exported((module if is_right else Stateful()).body)
    module.body[0].eval().register_forward_hook(lambda *_: None)
    before = snapshot(module)
    result = shapeir.verify(model, against=module)
    assert result.ok is is_right
    assert any("the module is in training mode" in found.message for found in result.findings)
    assert snapshot(module) == before


def test_a_module_that_raises_is_left_as_it_was():
    module = Stateful()
    model, before = exported(module), snapshot(module)
    module.error = ValueError("no")
    (found,) = shapeir.verify(model, against=module).findings
    assert "the module raised ValueError in forward(x='x'): no" in found.message
    module.error = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        shapeir.verify(model, against=module)
    assert snapshot(module) == before


def test_no_gradients_are_kept():
    module, seen = network(), set()
    model = exported(module)
    module.register_forward_hook(lambda _, __, result: seen.add(result.requires_grad))
    assert agrees(model, module)
    assert seen == {False}


def changed_node(model, name, op_type):
    next(node for node in model.graph.node if node.name == name).op_type = op_type


def without_names(model):
    """Rename all but the input, and return the new name of each node."""
    graph, names = model.graph, {}
    tensors = defaultdict(lambda: f"t{len(tensors)}", x="x")
    for node in graph.node:
        names[node.name] = f"n{len(names)}"
        node.name = names[node.name]
        node.input[:], node.output[:] = (
            [tensors[t] for t in side] for side in (node.input, node.output)
        )
    for value in (*graph.initializer, *graph.output):
        value.name = tensors[value.name]
    return names


@pytest.mark.parametrize(
    ("node", "op_type", "submodule", "code"),
    [
        ("/second/act/Relu", "Abs", "second.act", "y = self.down("),
        ("/second/Add", "Sub", "second", "y += x"),
        ("/first/Tanh", "Sin", "first", "return torch.tanh(y)"),
        ("/third/Tanh", "Neg", "third", "return torch.tanh(y)"),
    ],
)
def test_the_node_the_submodule_and_the_line_are_named(node, op_type, submodule, code):
    module = network()
    model = exported(module)
    changed_node(model, node, op_type)
    names = without_names(model)
    (found,) = shapeir.verify(model, against=module).findings
    assert (found.code, found.node) == ("outputs-differ", names[node])
    assert found.cause.startswith(f"in the submodule {submodule}, ")
    assert f"off the reference's '{submodule}/" in found.cause
    file, line, named = re.fullmatch(r"(.*):(\d+) in (.*)", found.source).groups()
    assert (file, named) == (__file__, submodule)
    assert code in linecache.getline(file, int(line))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 8), (2, 3, 8)], ids=["Gemm", "MatMul"])
@pytest.mark.parametrize("name", ["second.down.weight", "second.up.bias"])
def test_a_weight_that_differs_is_named(name, shape, dtype):
    module = network()
    model = exported(module, torch.randn(shape))
    module.get_parameter(name).data *= -2
    (found,) = shapeir.verify(model, against=module.to(dtype)).findings
    assert found.node.startswith("initializer:")
    assert found.cause.startswith(f"in the submodule {name.rpartition('.')[0]}, the weight ")
    assert f"off the reference's '{name}'" in found.cause


def test_a_weight_that_holds_a_batch_norm_is_not_blamed():
    module = nn.Sequential(nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.Tanh()).eval()
    module[1].running_var += 3
    model = exported(module, torch.randn(2, 4, 8))
    next(a for a in model.graph.node[0].attribute if a.name == "pads").ints[:] = [2, 0]
    (found,) = shapeir.verify(model, against=module).findings
    assert found.node == "/0/Conv"
    assert "weight" not in found.cause


def test_a_zeroed_bias_is_named_though_a_later_one_is_zero_too():
    module = network()
    module.third.down.bias.data.zero_()
    faulty = deepcopy(module)
    faulty.first.down.bias.data.zero_()
    (found,) = shapeir.verify(exported(faulty, torch.randn(2, 3, 8)), against=module).findings
    assert "off the reference's 'first.down.bias'" in found.cause


def test_a_run_that_cannot_be_watched_is_reported():
    class Once(nn.Module):
        def forward(self, x):
            if self._forward_hooks or self._forward_pre_hooks:
                raise RuntimeError("no hooks, please")
            return -x

    result = shapeir.verify(exported(nn.Tanh()), against=Once())
    differs, note = result.findings
    assert differs.code == "outputs-differ"
    assert note.message.startswith("no node can be named: ")
    assert "no hooks, please" in note.message
