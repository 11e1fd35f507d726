import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shapeir import processes
from tests.command import shapeir
from tests.gated import BROKEN, GOOD, plugin
from tests.saving import saved

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script):
    Path("script.py").write_text(script)
    command = (sys.executable, "script.py")
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_arrays_go_both_ways_and_printing_does_not_mix_with_them(tmp_path, monkeypatch):
    Path("noisy.py").write_text("import os\ndef twice(x): os.write(1, b'noise'); return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    child, array = processes.start("noisy:twice", is_quiet=True), np.arange(1 << 20)
    for _ in range(2):
        np.testing.assert_array_equal(child.ask(array), 2 * array)
    child.stop()


def test_a_death_says_how_the_process_ended():
    with pytest.raises(processes.DiedError, match="died with status 3"):
        processes.start("os:_exit").ask(3)


def test_a_child_that_takes_too_long_is_gone():
    child = processes.start("time:sleep")
    with pytest.raises(TimeoutError):
        child.ask(600, seconds=0.2)
    assert child.process.returncode is not None


def test_a_script_without_a_main_guard_runs_once():
    saved("m.onnx", GOOD)
    result = run("import shapeir\nprint('once')\nassert shapeir.verify('m.onnx').ok")
    assert (result.returncode, result.stdout, result.stderr) == (0, "once\n", "")


@linux_only
def test_a_busy_child_does_not_outlive_its_parent():
    result = run("""
import os
from shapeir import processes
child = processes.start("time:sleep")
child.ask(0)
child.send(600)
os.kill(os.getpid(), 9)
""")  # `run` waits for all that hold its stderr
    assert result.returncode == -signal.SIGKILL


@linux_only
def test_a_death_is_noticed_while_a_process_of_the_plugin_lives_on():
    action = "import time; pid = os.fork() or time.sleep(600); open('pid', 'w').write(str(pid))"
    dies = plugin("dies.py", f"{action}; os._exit(0)")
    command = (sys.executable, "-m", "shapeir", "check", saved("m.onnx", GOOD), "--plugin", dies)
    try:
        assert subprocess.run(command, timeout=120).returncode == 2
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)


def test_workers_that_are_not_forked_give_the_same_report(monkeypatch):
    saved("zoo/a.onnx", GOOD)
    saved("zoo/b.onnx", BROKEN)
    line = ("check", "zoo", "--plugin", plugin("rule.py", "print(name)"), "--format", "json")
    alone = shapeir(*line)
    monkeypatch.setattr("shapeir.cli.workers._CAN_FORK", False)
    assert shapeir(*line, "--jobs", 2).out == alone.out
