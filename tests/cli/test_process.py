"""What only a real process shows: signals, pipes, terminals and imports."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.gated import BROKEN, BROKEN_TWICE, EVEN, GOOD, UNKNOWN, plugin
from tests.saving import saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and terminals")

COMMAND = (sys.executable, "-m", "shapeir")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    saved("zoo/a.onnx", GOOD)
    saved("zoo/b.onnx", BROKEN)


def run(*command, **how):
    return subprocess.run(command, timeout=120, **PIPES | how)


def on_terminal(stream, *arguments):
    ours, theirs = os.openpty()
    run(*COMMAND, *arguments, **{stream: theirs})
    os.close(theirs)
    seen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            seen += chunk
    os.close(ours)
    return seen.decode()


def test_a_closed_pipe_is_quiet_and_no_pass():
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*COMMAND, "check", "zoo", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_full_disk_exits_2_with_one_line():
    with Path("/dev/full").open("w") as full:
        result = run(*COMMAND, "check", "zoo/a.onnx", stdout=full)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "no space left" in result.stderr


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_is_quiet_and_ends_the_workers(jobs):
    slow = plugin("slow.py", "os.write(2, b'busy\\n'); import time; time.sleep(600)")
    command = (*COMMAND, "check", "zoo", "--plugin", slow, "--jobs", jobs)
    with subprocess.Popen(
        command,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    ) as process:
        assert process.stderr.readline() == "busy\n"
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.replace("busy\n", "")) == (130, "")


def test_a_bug_of_ours_exits_2_with_one_line():
    result = run(
        sys.executable, "-c", "from shapeir import cli; cli.main = lambda **_: 1 / 0; cli.run()"
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "please report it as a bug: ZeroDivisionError" in result.stderr


def test_a_model_that_will_not_load_is_not_green():
    saved("int16.onnx", "g (int16[N] x) => (int16[N] y) { y = Relu(x) }")
    assert "\x1b[1;33mpassed" in on_terminal("stdout", "check", "int16.onnx")


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    assert "\x1b[1;31merror" in on_terminal("stdout", "check", "zoo")
    monkeypatch.setenv("NO_COLOR", "1")
    seen = on_terminal("stdout", "check", "zoo")
    assert "error[dim-mismatch]" in seen and "\x1b" not in seen


def test_a_progress_bar_on_a_terminal():
    assert "2/2" in on_terminal("stderr", "check", "zoo", "--jobs", "2")


def test_a_plain_check_imports_nothing_that_it_does_not_need():
    result = run(sys.executable, "-X", "importtime", *COMMAND[1:], "check", "zoo/a.onnx")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "\x1b" not in result.stdout and "onnx" in imported
    assert not imported & {"multiprocessing", "rich", "jinja2", "onnxruntime", "concurrent.futures"}
    assert not imported & {"msgspec", "shapeir.processes"}


def test_every_format_is_the_same_whatever_the_hash_seed():
    for name, text in (("c", BROKEN_TWICE), ("d", EVEN), ("e", UNKNOWN)):
        saved(f"zoo/{name}.onnx", text)
    script = """
from shapeir.cli import main
for name in ("text", "json", "sarif", "junit", "github", "markdown"):
    main(["check", "zoo", "gone.onnx", "--strict", "--format", name])
main(["check", "zoo", "--strict", "--baseline", "b.json", "--update-baseline"])
print(open("b.json").read())
"""
    first, second = (
        run(sys.executable, "-c", script, env={**os.environ, "PYTHONHASHSEED": seed}, check=True)
        for seed in ("1", "2")
    )
    assert first.stdout == second.stdout
