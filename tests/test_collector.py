import gc

import pytest

import shapeir
from shapeir.collector import collection_paused, collection_resumed
from tests.notation import model

RELU = "g (float[1,8,1,1] x) => (float[1,8,1,1] y) { y = Relu(x) }"
PLUGIN = """
import gc
from shapeir.plugin import Engine, Layout, MacTable, Target, as_pass, rule

def note(place, result=None):
    print(place, gc.isenabled())
    return result

note("load")
relu = rule("Relu", overrides=True, fold=lambda op, x: note("fold"))(lambda op, x: note("rule", x))
ENGINE = Engine("own", Layout.N8CX, {"Relu": lambda step: note("engine")})
TARGET = Target("own", "A target.", lambda context, versions: note("target"))
WORK = MacTable({"Relu": lambda node, x: note("work", 1)})

@as_pass
def own(context):
    note("pass")
"""


@pytest.mark.parametrize("call", [shapeir.check, shapeir.infer])
def test_the_collector_is_on_for_all_code_of_a_plugin(call, tmp_path, capsys):
    (tmp_path / "own.py").write_text(PLUGIN)
    call(model(RELU), plugin=tmp_path / "own.py", engine="own", target="own", passes="cost")
    places = ("load", "rule", "fold", "engine", "target", "work", "pass")
    assert {*capsys.readouterr().out.splitlines()} == {f"{place} True" for place in places}
    assert gc.isenabled()


def test_blocks_may_end_in_any_order_as_they_do_in_threads():
    paused, resumed = collection_paused(), collection_resumed()
    paused.__enter__()
    assert not gc.isenabled()
    with resumed:
        paused.__exit__(None, None, None)
    assert gc.isenabled()


def test_a_collector_that_the_caller_switched_off_stays_off():
    gc.disable()
    try:
        with collection_paused(), collection_resumed():
            assert not gc.isenabled()
        assert not gc.isenabled()
    finally:
        gc.enable()
