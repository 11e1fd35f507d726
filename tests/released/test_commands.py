"""The command line of each release, which wrote a `commands.json`. Nothing in it may go."""

import json
import re

import pytest

from tests.command import shapeir
from tests.released.live import HERE, SECOND

RELEASES = [json.loads((folder / "commands.json").read_text()) for folder in (HERE, SECOND)]
CNN = "models/cnn.onnxtxt"
BROKEN = "models/cnn_wrong_channels.onnxtxt"


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.chdir(HERE / "project")


def each(section):
    """Return the items of a section, from every release."""
    return [item for release in RELEASES for item in release[section].items()]


def fields(data, path=""):
    """Yield the path of every field, as in `models[].findings[].code`."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield f"{path}.{name}".lstrip(".")
            yield from fields(value, f"{path}.{name}")
    elif isinstance(data, list):
        for item in data:
            yield from fields(item, f"{path}[]")


@pytest.mark.parametrize(("command", "released"), each("flags"))
def test_the_flags(command, released):
    text = shapeir(command, "--help").out
    definitions = " ".join(re.findall(r"(?m)^  (-.*?)(?:  |$)", text))
    flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", definitions))
    assert set(released.split()) <= flags


@pytest.mark.parametrize(("command", "released"), each("formats"))
def test_the_formats(command, released):
    formats = re.findall(r"--format \{(.*?)\}", shapeir(command, "--help").out)[0]
    assert set(released.split()) <= set(formats.split(","))


@pytest.mark.parametrize(("line", "released"), each("runs"))
def test_the_status_and_the_json_fields(line, released):
    result = shapeir(*line.split(), "--format", "json")
    assert result.status == released["status"]
    assert set(released["fields"]) - set(fields(result.json)) == set()


@pytest.mark.parametrize(
    ("command", "field"), [("explain", "codes"), ("passes", "passes"), ("targets", "targets")]
)
def test_the_names_that_a_command_lists(command, field):
    listed = {item["name"] for item in shapeir(command, "--format", "json").json[field]}
    assert {name for release in RELEASES for name in release[field]} - listed == set()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("--version", 0),
        (f"check {CNN} --strict --no-strict --timings -j 1", 0),
        (f"check {CNN} {BROKEN}", 1),
        (f"check {BROKEN} absent.onnx", 2),
        (f"check {BROKEN} --ignore dim-mismatch", 0),
        (f"check {BROKEN} --select cycle", 0),
        (f"check {CNN} --ignore no-such-code", 2),
        (f"check {CNN} --no-such-flag", 2),
        (f"check {CNN} --dim no_such_dim=1", 2),
        (f"check {CNN} --target onnxruntime", 2),
        (f"check {CNN} --budget 2GiB", 2),
        (f"check {CNN} --budget 1.5GB --shape image:[1,3,64,64]", 0),
        (f"check {CNN} --budget 100 --shape image:1,3,64,64", 1),
        (f"check {CNN} --shape image[1,3,?,-1] --dim height=32..1024:32 --dim width=32..", 0),
        ("check models/speech.onnxtxt", 0),
        ("check models/speech.onnxtxt --strict", 1),
        ("check models/speech.onnxtxt --fail-on warning", 1),
        ("check models/transformer_block.onnxtxt --shape tokens:1x1..513", 1),
        (f"cost {CNN} --shape image:?x3x64x64 --budget 100 --largest batch", 1),
        (f"layout {CNN} --layout step:1x8x1x16", 0),
        (f"contract {BROKEN}", 1),
        (f"verify {BROKEN}", 1),
        (f"diff absent.json {CNN}", 2),
        ("explain no-such-code", 2),
    ],
)
def test_an_exit_status(line, status):
    assert shapeir(*line.split()).status == status


@pytest.mark.parametrize(
    ("command", "name"),
    [("check", "a.txt"), ("infer", "a.onnx"), ("contract", "a.json"), ("report", "a.html")],
)
def test_a_command_writes_its_output(command, name, tmp_path):
    assert shapeir(command, CNN, "-o", tmp_path / name).status == 0
    assert (tmp_path / name).stat().st_size > 0
