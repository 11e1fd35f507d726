from dataclasses import fields
from pathlib import Path

import pytest

import shapeir as package
from shapeir.reports.page.flags import flags_text
from shapeir.session.config import Config
from shapeir.session.options import Options
from shapeir.session.paths import matches
from shapeir.session.settings import Settings
from tests.command import shapeir
from tests.gated import BROKEN, EVEN, GOOD, UNKNOWN, WARNED, plugin
from tests.saving import saved

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configure(text, name="shapeir.toml", **how):
    Path(name).write_text(text, **how)


def codes(*arguments):
    models = shapeir("check", *arguments, "--format", "json").json["models"]
    return {Path(m["path"]).stem: [each["code"] for each in m["findings"]] for m in models}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("folder", [".", "models/even"])
def test_the_sample(windows, folder, tmp_path, monkeypatch):
    for name, text in (("even/a", EVEN), ("b", EVEN), ("broken", BROKEN), ("unknown", UNKNOWN)):
        saved(f"models/{name}.onnx", text)
    plugin("ci/rule.py")
    baseline = (SAMPLES / "baseline-1.json").read_text()
    Path("ci/baseline.json").write_text(baseline.replace("models/", "../models/"))
    text = (SAMPLES / "config-1.toml").read_text()
    if windows:
        configure(text.replace("/", "\\").replace('"', "'"), encoding="utf-8-sig", newline="\r\n")
    else:
        configure(text)
    monkeypatch.chdir(folder)
    expected = {"a": ["input-size"], "b": [], "broken": ["house-rule"], "unknown": []}
    assert codes(tmp_path / "models") == expected


def test_where_a_config_is_found(monkeypatch):
    path = saved("repository/inner/m.onnx", WARNED).absolute()
    configure('[tool.shapeir]\nfail_on = "warning"', "pyproject.toml")
    configure('[project]\nname = "inner"', "repository/inner/pyproject.toml")
    monkeypatch.chdir("repository/inner")
    assert shapeir("check", path).status == 1
    configure("", "other.toml")
    assert shapeir("check", path, "--config", "other.toml").status == 0
    assert "no [tool.shapeir]" in shapeir("check", path, "--config", "pyproject.toml").err
    assert shapeir("check", path, "--config", "missing.toml").status == 2
    Path("../.git").mkdir()
    assert shapeir("check", path).status == 0


def test_a_config_beside_a_model_is_not_read():
    path = saved("download/m.onnx", GOOD)
    configure(f'plugin = "{Path(plugin("download/rule.py")).name}"', "download/shapeir.toml")
    assert codes(path) == {"m": []}


def test_python_reads_only_the_config_that_it_is_given():
    path = saved("m.onnx", EVEN)
    configure('[[overrides]]\nmodels = "m.onnx"\ndim = { width = 3 }')
    assert package.check(path).ok
    assert not package.check(path, config="shapeir.toml").ok
    assert package.check(path, config="shapeir.toml", dim={"width": 4}).ok


def test_flags_win_name_by_name_in_every_command():
    path = saved("m.onnx", EVEN)
    configure('[[overrides]]\nmodels = "*.onnx"\ndim = ["batch=5", "width=3"]')
    assert [shapeir(each, path).status for each in ("check", "infer", "contract")] == [1, 1, 1]
    tensors = shapeir("infer", path, "--dim", "width=8", "--format", "json").json["tensors"]
    assert {each["name"]: each["shape"] for each in tensors}["y"] == [5, 4, 2]


def test_flags_win_over_what_fails():
    path = saved("m.onnx", UNKNOWN)
    configure("strict = true")
    assert [shapeir("check", path, *flags).status for flags in ((), ["--no-strict"])] == [1, 0]
    configure('ignore = "unchecked-operator"')
    assert codes(path) == {"m": []}
    assert codes(path, "--select", "unchecked-operator") == {"m": ["unchecked-operator"]}


def test_plugins_add_up_and_load_once():
    path = saved("m.onnx", GOOD)
    configure(f'plugin = "{plugin("rule.py")}"')
    Path("more.py").write_text('from shapeir.plugin import Code\nMORE = Code("more", "More.")')
    assert codes(path, "--plugin", "more.py", "--ignore", "more") == {"m": ["house-rule"]}
    assert codes(path, "--plugin", "./rule.py") == {"m": ["house-rule"]}
    assert shapeir("explain", "house-rule").status == 0


def test_the_options_of_passes_merge_name_by_name():
    configure(
        """options = { a = { x = 1, y = 2 }, b = { x = 3 } }
        overrides = [{ models = "m.onnx", options.a.y = 4 }]"""
    )
    options = Settings(Config.find(), {}).options(Path("m.onnx")).options
    assert options == {"a": {"x": 1, "y": 4}, "b": {"x": 3}}


def test_a_target_and_a_budget():
    path = saved("m.onnx", GOOD)
    configure('dim = "batch=8,width=8"\nbudget = 100\ntarget = "onnxruntime==1.16"')
    without = codes(path, "--budget", "1MB", "--target", "onnxruntime==1.20")["m"]
    assert "over-budget" in (found := codes(path)["m"]) and "over-budget" not in without
    assert {*found} - {*without, "over-budget"}


def test_every_option_is_a_setting():
    values = {"strict": "true", "weights": "true", "options": "{ a = { b = 1 } }"}
    names = [each.name for each in fields(Options)]
    lines = [f"{name.replace('_', '-')} = {values.get(name, repr('x'))}" for name in names]
    configure("\n".join(lines))
    assert [*Config.find().options] == names


def test_an_override_that_matches_nothing_is_noted():
    saved("models/m.onnx", GOOD)
    configure('[[overrides]]\nmodels = "modles/*"\nstrict = true')
    assert "the override for modles/* matches no model" in shapeir("check", "models").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ignores = ["cycle"]', "no setting 'ignores': did you mean 'ignore'?"),
        ('ignore = ["cycles"]', "did you mean 'cycle'?"),
        ('[[overrides]]\nmodel = "a"', "did you mean 'models'?"),
        ("[[overrides]]\nstrict = true", "each override needs its models"),
        ('[overrides]\nmodels = "a"', "[[overrides]]"),
        ('strict = "false"', "shapeir.toml: in 'strict', expected 'bool', got 'str'"),
        ("dim = { batch = [1, 2, 4] }", "in 'dim.batch', expected 'int | str', got 'array'"),
        ('shape = { input.1 = "1x3" }', '"input.1"'),
        ("select = 3", "in 'select', expected 'str | array', got 'int'"),
        ('fail-on = "info"\nfail_on = "error"', "given twice"),
        ("version = 2", "of version 2"),
        ("strict = true\n[tool.shapeir]", "both inside"),
        ("strict = ", "is not valid TOML"),
        (r'plugin = "ci\checks.py"', "'single quotes'"),
        (r'baseline = "ci\baseline.json"', "read as an escape"),
    ],
)
def test_a_bad_config_exits_2_with_one_line(text, message):
    configure(text)
    result = shapeir("check", saved("m.onnx", GOOD))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("*.onnx", "a/b/m.onnx", True),
        ("a/*.onnx", "a/m.onnx", True),
        ("a/*.onnx", "a/b/m.onnx", False),
        ("a/*.onnx", "c/a/m.onnx", False),
        ("a/**/m.onnx", "a/m.onnx", True),
        ("a/**/m.onnx", "a/b/c/m.onnx", True),
        ("b/**/m.onnx", "a/m.onnx", False),
        ("b/", "a/b/m.onnx", True),
        ("./m.onnx", "a/m.onnx", False),
        (".\\a\\m.onnx", "a/m.onnx", True),
        ("m[1].onnx", "m[1].onnx", True),
        ("../zoo", "../zoo/m.onnx", True),
    ],
)
def test_patterns(pattern, name, expected):
    assert matches(pattern, name) is expected


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("check", 'target = "Nosuch>=1"'),
        ("check", 'extend-target = ["qnn", "nosuch"]'),
        ("check", 'fail-on = "nosuch"'),
        ("check", 'ignore = "cycle,nosuch"'),
        ("check", 'passes = ["nosuch"]'),
        ("check", 'skip = "nosuch"'),
        ("check", 'layout = "nosuch"'),
        ("check", 'engine = "nosuch"'),
        ("check", 'budget = "nosuch"'),
        ("check", 'shape = "nosuch"'),
        ("check", "dim = { nosuch = 2 }"),
        ("check", "options = { nosuch = { limit = 2 } }"),
        ("check -j2", '[[overrides]]\nmodels = "*.onnx"\ntarget = "nosuch"'),
        ("contract", 'select = "nosuch"'),
        ("cost", 'engine = "nosuch"'),
        ("fix -o out.onnx", 'target = "nosuch"'),
        ("infer -o out.onnx", 'passes = "nosuch"'),
        ("verify", 'mask = "nosuch"'),
    ],
)
def test_a_value_that_is_refused_names_its_config(command, setting):
    configure(setting)
    result = shapeir(*command.split(), saved("a.onnx", GOOD))
    assert (result.status, result.err.count("shapeir.toml: ")) == (2, 1)
    assert "'nosuch'" in result.err


@pytest.mark.parametrize("flag", ["--target=nosuch", "--ignore=qnn", "--layout=run"])
def test_the_config_is_not_blamed_for_a_flag(flag):
    configure('target = ["qnn", "onnxruntime"]')
    result = shapeir("check", saved("a.onnx", GOOD), flag)
    assert result.status == 2 and "shapeir.toml" not in result.err


def test_a_python_call_names_its_config_too():
    configure('skip = "nosuch"')
    with pytest.raises(package.ShapeirError, match=r"shapeir\.toml: there is no pass 'nosuch'"):
        package.check(saved("a.onnx", GOOD), config="shapeir.toml")


def test_a_config_adds_only_its_settings_to_the_flags_on_the_page():
    configure('target = "qnn"')
    assert flags_text(Settings(Config.find(), {}).options(None)) == "--target qnn"
