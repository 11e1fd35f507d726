"""The data files, and the script that refreshes onnxruntime's."""

import json
import subprocess
import sys
from datetime import date
from importlib.resources import files
from pathlib import Path

import onnxruntime
import pytest

from shapeir_passes.targets import limits
from shapeir_passes.targets.calls import onnx_schema
from shapeir_passes.targets.tables import read_table

DATA = files("shapeir_passes.targets") / "data"
NAMES = sorted(each.name.removesuffix(".json") for each in DATA.iterdir())
SCRIPT = Path(__file__).parents[3] / "scripts" / "refresh_onnxruntime.py"


@pytest.mark.parametrize("name", NAMES)
def test_a_table_has_a_source_and_a_date_and_names_real_operands(name):
    table = read_table(name)
    assert table["source"]
    assert date.fromisoformat(table["date"]).year >= 2023
    for op_type, rows in table.get("limits", {}).items():
        for kind, *arguments in rows:
            assert kind in limits.LIMITS
            schema = onnx_schema("", op_type, 24)
            if kind in ("rank", "static", "dtype", "omitted", "constant", "zero"):
                assert arguments[0] in [each.name for each in schema.inputs], op_type
            if kind == "attribute":
                assert arguments[0] in schema.attributes, op_type


def test_the_script_restores_the_installed_release_and_keeps_the_others(tmp_path):
    shipped = read_table("onnxruntime")
    versions = [each["version"] for each in shipped["releases"]]
    if onnxruntime.__version__ not in versions:
        pytest.skip(f"the data was not measured on onnxruntime {onnxruntime.__version__}")
    index, damaged = versions.index(onnxruntime.__version__), read_table("onnxruntime")
    damaged["releases"][index]["ir"] = 1
    damaged["kernels"]["Stale"] = [[index, index, {}, 1, None]]
    path = tmp_path / "onnxruntime.json"
    path.write_text(json.dumps(damaged))
    subprocess.run([sys.executable, SCRIPT, path], check=True, capture_output=True)
    refreshed = json.loads(path.read_text())
    assert refreshed["releases"] == shipped["releases"]
    assert "Stale" not in refreshed["kernels"]
    for table in ("kernels", "schemas"):  # a build for another processor differs in a few
        assert rows_of(refreshed, table, "Add") == rows_of(shipped, table, "Add")
        assert rows_of(refreshed, table, "Affine") == rows_of(shipped, table, "Affine") != []


def rows_of(data, table, op_type):
    return [
        [first, last, {name: data["types"][index] for name, index in types.items()}, *rest]
        for first, last, types, *rest in data[table].get(op_type, [])
    ]
