import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from shapeir import ShapeirError, check_all
from tests.gated import BROKEN, GOOD, WARNED, plugin
from tests.saving import saved


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("c.onnx", GOOD), ("a/z.ONNX", BROKEN), ("d.onnx", WARNED)):
        saved(f"zoo/{name}", text)
    Path("zoo/b.onnx").touch()


def processes():
    return ProcessPoolExecutor(1, get_context("spawn"))


def test_a_folder_in_order_and_past_an_unreadable_file():
    found = [(each.path.as_posix(), each.ok, each.checked) for each in check_all("zoo")]
    assert found == [
        ("zoo/a/z.ONNX", False, True),
        ("zoo/b.onnx", False, False),
        ("zoo/c.onnx", True, True),
        ("zoo/d.onnx", True, True),
    ]


def test_what_a_search_leaves_out():
    before = check_all("zoo")
    for name in (".cache/m.onnx", "._c.onnx", "env/m.onnx", "env/pyvenv.cfg", "config.json"):
        saved(f"zoo/{name}", BROKEN)
    Path("zoo/a/loop").symlink_to("..")
    assert check_all(["zoo", "./zoo/c.onnx"]) == before


def test_a_search_follows_links_and_reports_a_dangling_one():
    Path("links").mkdir()
    Path("links/a").symlink_to("../zoo/a")
    Path("links/gone.onnx").symlink_to("nowhere")
    assert [(each.path.name, each.checked) for each in check_all("links")] == [
        ("z.ONNX", True),
        ("gone.onnx", False),
    ]


def test_finding_no_model_is_no_pass():
    Path("empty").mkdir()
    (only,) = check_all("empty")
    assert (only.ok, "holds no model" in only.error) == (False, True)
    with pytest.raises(ShapeirError, match="no model"):
        check_all([])


def test_an_iterator_serves_every_model():
    found = check_all(["zoo/c.onnx", "zoo/a"], ignore=iter(["dim-mismatch"]))
    assert [each.ok for each in found] == [True, True]


def test_summaries_are_small():
    layers = "\n".join(f"t{n + 1} = Relu(t{n})" for n in range(500))
    found = check_all(saved("deep.onnx", f"g (float[n] t0) => (float[n] t500) {{ {layers} }}"))
    assert len(pickle.dumps(found)) < 2000
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize("pool", [lambda: ThreadPoolExecutor(4), processes])
def test_an_executor_gives_the_same(pool):
    options = {"plugin": plugin("rule.py"), "fail_on": "warning"}
    with pool() as executor:
        assert check_all("zoo", executor=executor, **options) == check_all("zoo", **options)


def test_a_bad_option_is_raised_before_any_work():
    with ThreadPoolExecutor() as executor, pytest.raises(ShapeirError, match="did you mean"):
        check_all("zoo", executor=executor, select="cycles")


def test_a_worker_that_dies_is_reported():
    dies = plugin("dies.py", "if name == 'c.onnx': os._exit(0)")
    with processes() as executor:
        first, _, killer, last = check_all("zoo", executor=executor, plugin=dies)
        (later,) = check_all("zoo/d.onnx", executor=executor)
    assert first.checked
    for each in (killer, last, later):
        assert not each.ok and "its worker failed" in each.error


def test_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the extra 'dask'")
    how = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(host="127.0.0.1", local_directory=str(tmp_path), **how) as client:
        client.run(os.chdir, str(tmp_path.parent))
        rule = plugin("rule.py")
        found = check_all("zoo", executor=client.get_executor(pure=False), plugin=rule)
    assert found == check_all("zoo", plugin=rule)
    assert [each.code for each in found[2].findings] == ["house-rule"]
