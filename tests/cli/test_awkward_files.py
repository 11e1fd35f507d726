import json

import pytest

from tests.awkward import write_all
from tests.command import shapeir

STATUS = {"same": 0, "finding": 1, "unreadable": 2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    return {root / name: STATUS[expect] for name, (expect, _) in write_all(root).items()}


def test_each_file_gives_its_status_and_an_unreadable_one_a_single_line(files):
    results = {path: shapeir("check", path) for path in files}
    assert {path: each.status for path, each in results.items()} == files
    for path, each in results.items():
        if each.status == 2:
            assert (each.out, each.err.count("\n")) == ("", 1)
            assert each.err.startswith(f"shapeir: {path}: ")
            assert "internal error" not in each.err


def test_all_at_once(files):
    result = shapeir("check", *files, "--format", "json", "--jobs", 2)
    models = json.loads(result.out)["models"]
    assert result.status == 2
    assert [0 if m["ok"] else 1 if m["checked"] else 2 for m in models] == [*files.values()]
