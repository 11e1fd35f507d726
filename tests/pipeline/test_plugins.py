import sys
from pathlib import Path
from textwrap import dedent

import onnx
import pytest

import shapeir
from tests import command
from tests.notation import model

CUSTOM = "g (float[N,3] x) => (float[?,?] y) { [twice] y = local.Twice(x) }"
HEADER = "from shapeir.plugin import *\n"
RULE = """
    @rule("Twice", domain="local")
    def twice(op, x):
        return x.with_dim(0, 2 * x[0])
"""
PASS = """
    SEEN = Code("seen", "A node was seen.", "warning")

    @as_pass
    def look(context):
        context.report(SEEN, "twice", "it is there")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(CUSTOM), "model.onnx")
    return tmp_path


def write(name, *parts):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(HEADER + "".join(map(dedent, parts)))
    return name


def codes(*plugins, **options):
    return [each.code for each in shapeir.check("model.onnx", plugin=plugins, **options).findings]


def failure(*plugins):
    result = command.shapeir("check", "model.onnx", *(f"--plugin={each}" for each in plugins))
    assert result.status == 2, result
    assert "passed" not in result.out
    return result.err + result.out


@pytest.mark.parametrize("spelling", ["house.py", "./house.py", "house", Path("house.py")])
def test_one_file_adds_a_rule_a_code_and_a_pass(spelling):
    write("house.py", RULE, PASS)
    report = shapeir.check("model.onnx", plugin=spelling)
    assert [each.code for each in report.findings] == ["seen"]
    assert str(report.graph.shape("y")) == "[2*N, 3]"
    assert "look" in report.passes.valid
    assert "A node was seen." in command.shapeir("explain", "seen", "--plugin", spelling).out


def test_one_file_adds_layouts_engines_and_targets():
    write(
        "chip.py",
        RULE,
        """
        BLOCKS = Layout("BLOCKS5", 5)
        NPU = Engine("npu", BLOCKS, {"local.Twice": Step.start})
        SLOW = Code("slow", "It is slow.")
        CHIP = Target("chip", "Ours.", lambda context, versions: context.report(SLOW, None, "no"))
        """,
    )
    report = shapeir.check("model.onnx", plugin="chip.py", layout="BLOCKS5", target="chip")
    assert report.graph.shape("y").padded_dims[1] == 5
    assert "slow" in [each.code for each in report.findings]
    blocked = shapeir.check("model.onnx", plugin="chip.py", engine="npu").graph.shape("y")
    assert blocked.layout.name == "BLOCKS5"


def test_a_plugin_leaves_no_trace_and_is_read_afresh(folder):
    write("rules/shared.py", PASS)
    write("rules/house.py", "from shared import *\n", RULE)
    assert codes("rules/house.py") == ["seen"]
    modules, path = {*sys.modules}, sys.path[:]
    assert codes() == ["unchecked-operator"]
    write("rules/house.py", RULE)
    assert codes("rules/house.py") == []
    assert not {"shared", "house", "rules/house.py"} & {*sys.modules}
    assert ({*sys.modules}, sys.path) == (modules, path)


def test_a_file_on_the_path_is_read_afresh_too(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    assert codes(write("house.py", RULE, PASS)) == ["seen"]
    assert codes(write("house.py", RULE)) == []


def test_rules_of_one_manager_do_not_outlast_it_on_a_graph():
    graph = shapeir.load("model.onnx")
    assert not shapeir.PassManager(plugins=write("house.py", RULE)).run(graph).findings
    assert shapeir.PassManager().run(graph).findings
    assert not graph.shape("y").has_rank


@pytest.mark.parametrize(
    "names", [("house.py", "house.py"), ("house.py", "house"), ("house", "./house.py")]
)
def test_a_plugin_named_twice_loads_once(names):
    write("house.py", RULE, PASS)
    assert codes(*names) == ["seen"]


@pytest.mark.parametrize("order", [1, -1])
def test_what_a_plugin_imports_from_another_counts_once(order):
    write("base.py", RULE, PASS)
    write("house.py", "from base import *\nfrom shapeir_passes import DefaultOrder\n")
    assert codes(*["base.py", "house.py"][::order]) == ["seen"]


def test_an_instance_sets_the_options_of_its_class():
    source = """
        from __future__ import annotations
        from shapeir.plugin import Pass

        class Limit(Pass):
            most: int = 1
            def run(self, context):
                return self.most

        ours = Limit(most=7)
    """
    Path("house.py").write_text(dedent(source))
    assert shapeir.check("model.onnx", plugin="house.py").passes.result("limit") == 7


def test_an_entry_point_is_found(folder, monkeypatch):
    write("site/acme_checks.py", RULE, PASS)
    info = folder / "site" / "acme-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[shapeir.plugins]\nacme = acme_checks\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        assert codes() == codes("site/acme_checks.py") == ["seen"]
        assert "acme_checks of acme" in command.shapeir("passes").out
    del sys.modules["acme_checks"]
    assert codes() == ["unchecked-operator"]


def test_the_config_loads_a_plugin_and_sets_its_options_under_jobs():
    source = """
        SAID = Code("said", "It was said.")

        @as_pass
        def say(context, word="nothing"):
            context.report(SAID, None, word)
    """
    write("house.py", RULE, source)
    Path("shapeir.toml").write_text(
        'version = 1\nplugin = ["house.py"]\n[options.say]\nword = "hello"\n'
    )
    onnx.save(model(CUSTOM), "other.onnx")
    result = command.shapeir("check", "model.onnx", "other.onnx", "--jobs=2", "--format=json")
    said = [[each["message"] for each in entry["findings"]] for entry in result.json["models"]]
    assert (result.status, said) == (1, [["hello"], ["hello"]])


def test_a_crash_in_a_worker_keeps_its_traceback():
    write("house.py", "@as_pass\ndef p(context): 1 / 0")
    onnx.save(model(CUSTOM), "other.onnx")
    result = command.shapeir("check", "model.onnx", "other.onnx", "--jobs=2", "--plugin=house.py")
    assert result.status == 2
    assert 'house.py", line 3, in p' in result.err


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("Code('Bad Name', '')", "not a valid name for a code"),
        ("@as_pass\ndef p(context): 1 / 0", "ZeroDivisionError"),
        ("@as_pass\ndef p(context): raise SystemExit(0)", "SystemExit"),
        ("@as_pass\ndef p(context): context.report('code', None, '')", "needs a Code"),
        ("@as_pass\ndef p(context): context.report(Code('c', ''), 'nowhere', '')", "no node with"),
        ("@as_pass\ndef p(context): context.report(Code('c', ''), None, 3)", "must be text"),
        ("@as_pass\ndef p(context): context.shape(context.graph.inputs[0])", "by its name"),
        ("@rule('Twice', domain='local')\ndef r(op, x): return {}[0]", "KeyError"),
        ("@rule('Twice', domain='local')\ndef r(op, x): raise SystemExit", "SystemExit"),
    ],
)
def test_a_crash_shows_the_plugin_and_only_its_own_frames(source, reason):
    text = failure(write("house.py", source))
    frames = [line for line in text.splitlines() if line.lstrip().startswith("File ")]
    assert frames
    assert all("house.py" in line for line in frames)
    assert all(word in text.splitlines()[-1] for word in ("house.py", reason))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("@rule('Twice', domain='local')\ndef r(op, x): return [2, 3]", "must return"),
        ("@rule('Twice', domain='local')\ndef r(op, x): pass", "not None"),
        ("@rule('Twice', domain='local')\ndef r(op, x): return x.with_dims(0.5)", "a dim must"),
        ("@rule('Twice', domain='local')\ndef r(): pass", "must take an Op"),
        ("@as_pass\ndef p(context): yield 'bad'", "must be a Finding"),
        ("@as_pass\nasync def p(context): pass", "cannot be async"),
        ("@as_pass\ndef p(context): context.graph.remove_node('twice')", "use context.edit"),
        ("class P(Pass):\n  def check(self, context): pass", "needs a method run"),
        ("@as_pass\ndef shape_inference(context): pass", "as shapeir has"),
        ("C = Code('unused-input', 'Ours.')", "as shapeir has"),
        ("@rule('Relu')\ndef r(op, x): return x", "give one overrides=True"),
    ],
)
def test_nonsense_is_refused_with_the_plugins_name(source, reason):
    last = failure(write("house.py", source)).splitlines()[-1]
    assert "house.py" in last
    assert reason in last


def test_a_plugin_that_defines_nothing_is_refused():
    Path("house.py").write_text("def check(context): pass")
    assert "defines nothing" in failure("house.py")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("gone.py", "no such file"), ("gone", "no such module"), ("./", "is a folder")],
)
def test_a_missing_plugin_is_one_line(name, reason):
    (line,) = failure(name).splitlines()
    assert f"{name}: {reason}" in line


def test_a_second_rule_must_say_that_it_overrides():
    first, second = write("a.py", RULE), write("b.py", RULE)
    assert "a.py and b.py both have a rule for Twice" in failure(first, second)
    write("b.py", RULE.replace('"local"', '"local", overrides=True').replace("2 *", "3 *"))
    for plugins in ([first, second], [second, first]):
        assert str(shapeir.check("model.onnx", plugin=plugins).graph.shape("y")) == "[3*N, 3]"
