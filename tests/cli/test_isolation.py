"""Whatever a plugin prints, raises or does to its process, the status and the report stay true."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import shapeir as package
from shapeir.errors import InternalError, PluginError
from tests.command import shapeir
from tests.gated import BROKEN, GOOD, plugin
from tests.saving import saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")

PLACES = ("load", "options", "rule", "pass", "dialect", "target", "engine", "macs")
EVERYWHERE = """
import asyncio, atexit, ctypes, os, subprocess, sys
from shapeir.plugin import Dialect, Engine, Layout, MacTable, Pass, Target, rule

def act(place):
    if place in {places}:
        {action}

act("load")

@rule("Mine", domain="local")
def mine(op, x):
    act("rule")
    return x

class House(Pass):
    limit: int = 1
    def __post_init__(self):
        if self.limit == 2:
            act("options")
    def run(self, context):
        act("pass")

DIALECT = Dialect("Mine", [], "local", lambda graph: act("dialect") or {{}})
TARGET = Target("npu", "Ours.", lambda context, versions: act("target"))
ENGINE = Engine("npu", Layout.N8CX, {{"Relu": lambda step: act("engine")}})
MACS = MacTable({{"local.Mine": lambda *shapes: act("macs") or 1}})
"""
CUSTOM = "g (float[N,8,4,4] x) => (float[?,?,?,?] y) { t = local.Mine(x) y = Relu(t) }"
SETTINGS = (
    'target = "npu"\nengine = "npu"\nbudget = "1GiB"\ndim = "N=1..4"\noptions.house.limit = 2'
)
NOISE = "print('noise', place); os.write(1, b'noise\\n'); sys.__stdout__.write('noise')"


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    saved("m.onnx", CUSTOM)
    saved("good.onnx", GOOD)


def everywhere(action, places=PLACES):
    Path("acme.py").write_text(EVERYWHERE.format(places=places, action=action))
    Path("shapeir.toml").write_text(f'plugin = "acme.py"\n{SETTINGS}')


def run(*arguments, **how):
    command = (sys.executable, "-m", "shapeir", *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **how)


def command_for(place):
    return "cost" if place == "macs" else "layout" if place == "engine" else "check"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("error", ["asyncio.CancelledError", "GeneratorExit", "SystemExit(0)"])
def test_any_exception_in_any_place_is_the_plugins_failure(place, error):
    everywhere(f"raise {error}", [place])
    result = shapeir(command_for(place), "m.onnx")
    assert result.status == 2 and "internal error" not in result.err
    assert error.removeprefix("asyncio.").removesuffix("(0)") in result.err


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_cancelled_pass_gets_a_report(jobs):
    everywhere("raise asyncio.CancelledError", ["pass"])
    (entry,) = shapeir("check", "m.onnx", "--format", "json", "--jobs", jobs).json["models"]
    assert entry["error"].endswith("failed: CancelledError") and not entry["checked"]
    with pytest.raises(PluginError, match="CancelledError"):
        package.check("m.onnx", config="shapeir.toml")


@pytest.mark.parametrize(
    ("arguments", "place", "action", "cause"),
    [
        (["check", "m.onnx"], "pass", "os._exit(0)", "died with status 0"),
        (["check", "m.onnx", "--jobs", "2"], "load", "os._exit(0)", "died with status 0"),
        (["infer", "m.onnx"], "rule", "os.execvp('true', ['true'])", "died with status 0"),
        (["cost", "m.onnx"], "macs", "ctypes.CDLL(None).exit(1)", "died with status 1"),
        (["passes"], "load", "os.kill(os.getpid(), 9)", "died of signal 9"),
    ],
)
def test_a_process_that_dies_early_exits_2(arguments, place, action, cause):
    everywhere(action, [place])
    result = run(*arguments)
    assert result.returncode == 2 and cause in result.stderr


def test_an_exit_handler_cannot_turn_a_failure_into_a_pass():
    saved("bad.onnx", BROKEN)
    late = plugin("late.py", "import atexit; atexit.register(os._exit, 0)")
    assert run("check", "bad.onnx", "--plugin", late).returncode == 1


def test_what_c_and_subprocesses_and_exit_handlers_print_is_not_in_the_report():
    loud = "ctypes.CDLL(None).puts(b'from C'); subprocess.run(['echo', 'from a child'])"
    everywhere(f"{NOISE}; {loud}; atexit.register(print, 'at exit')")
    for flags in (["--jobs", "2"], ["-o", "/dev/stdout"]):
        result = run("check", "m.onnx", "--format", "json", *flags)
        assert json.loads(result.stdout)["ok"] and result.returncode == 0
        assert all(text in result.stderr for text in ("from C", "from a child", "at exit"))


@pytest.mark.parametrize(
    "command",
    ["check", "infer", "contract", "layout", "cost", "diff", "verify", "passes", "targets"],
)
def test_every_command_keeps_its_json_clean(command, capfd):
    everywhere("print('noise'); os.write(1, b'noise')")
    models = ["m.onnx"] * {"diff": 2, "passes": 0, "targets": 0}.get(command, 1)
    if command == "verify":  # onnxruntime cannot run the custom operator
        saved("m.onnx", CUSTOM.replace("local.Mine", "Neg"))
    result = shapeir(command, *models, "--format", "json")
    assert result.json and "noise" in result.err
    assert not capfd.readouterr().out


def test_a_config_can_come_down_a_pipe():
    result = run("contract", "good.onnx", "--config", "/dev/stdin", input="dim = { nope = 1 }")
    assert result.returncode == 2 and "nope" in result.stderr


@pytest.mark.parametrize(
    ("sign", "jobs"), [(signal.SIGTERM, "1"), (signal.SIGTERM, "2"), (signal.SIGKILL, "2")]
)
def test_a_signal_to_the_command_ends_all_its_processes(sign, jobs):
    slow = plugin("slow.py", "os.write(2, b'busy\\n'); import time; time.sleep(100)")
    command = (sys.executable, "-m", "shapeir", "check", "good.onnx", "--plugin", slow, "-j", jobs)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "busy\n"
        process.send_signal(sign)
        _, errors = process.communicate(timeout=60)  # it waits for all that hold the pipe
    assert (process.returncode, errors) == (-sign, "")


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_no_temporary_file(sign):
    Path("out.onnx").write_text("earlier")
    before = sorted(Path().iterdir())
    script = f"""
import os, signal, shapeir
signal.signal({sign:d}, signal.SIG_DFL)
os.fsync = lambda _: signal.raise_signal({sign:d})
shapeir.infer("good.onnx", "out.onnx")
"""
    assert subprocess.run((sys.executable, "-c", script), timeout=120).returncode == -sign
    assert (sorted(Path().iterdir()), Path("out.onnx").read_text()) == (before, "earlier")


def test_a_crash_in_a_built_in_rule_exits_2(monkeypatch):
    monkeypatch.setattr("shapeir.inference.application._fit", lambda *_: 1 / 0)
    result = shapeir("check", "good.onnx", "--ignore", "unchecked-operator")
    assert result.status == 2
    assert "report it as a bug: the rule for Relu failed at" in result.err
    with pytest.raises(InternalError, match="ZeroDivisionError"):
        package.check("good.onnx")
