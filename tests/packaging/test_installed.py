"""shapeir as users install it, outside the checkout. This needs the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("SHAPEIR_PACKAGING") != "1",
    reason="it installs from the package index; set SHAPEIR_PACKAGING=1",
)

ROOT = Path(__file__).parents[2]
FIVE = [
    "permutation-validity",
    "shape-inference",
    "default-order",
    "broadcast-inference",
    "layout-padding",
]
PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "acme-rules"
version = "1.0"

[project.entry-points."shapeir.plugins"]
acme = "acme_rules"

[tool.hatch.build.targets.wheel]
include = ["acme_rules.py"]
"""


class Environment:
    """A virtual environment, whose commands run in an empty folder."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        shutil.copy(ROOT / "models" / "cnn.onnxtxt", folder)

    def run(self, program, *arguments, status=0):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "venv" / "bin" / program, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def install(self, requirement):
        self.run("pip", "install", "--no-compile", requirement)

    def passes_run(self):
        timings = self.run("shapeir", "check", "cnn.onnxtxt", "--timings").stderr
        return [line.split()[0] for line in timings.splitlines() if line.endswith(" ms")]


def from_a_wheel(folder):
    environment = Environment(folder)
    environment.run("pip", "wheel", "--no-deps", ROOT)
    environment.install(next(folder.glob("shapeir-*.whl")))
    return environment


def test_a_wheel_runs_the_five_passes_and_those_of_a_package_beside_it(tmp_path):
    environment = from_a_wheel(tmp_path)
    assert environment.passes_run()[:5] == FIVE
    sparse = environment.run("shapeir", "check", ROOT / "models" / "centerpoint.onnxtxt")
    assert "kernel maps" in sparse.stdout

    package = tmp_path / "package"
    package.mkdir()
    (package / "pyproject.toml").write_text(PROJECT)
    rule = (ROOT / "docs" / "examples" / "house_rule.py").read_text()
    (package / "acme_rules.py").write_text(rule.replace("limit=4", "limit=3"))
    environment.install(package)
    listing = json.loads(environment.run("shapeir", "passes", "--format", "json").stdout)
    origins = {each["name"]: each["origin"] for each in listing["passes"]}
    assert origins["max-rank"] == "acme_rules of acme-rules"
    assert "error[high-rank]" in environment.run("shapeir", "check", "cnn.onnxtxt", status=1).stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is no git repository")
def test_a_git_url_runs_the_five_passes(tmp_path):
    environment = Environment(tmp_path)
    environment.install(f"git+{ROOT.as_uri()}")
    assert environment.passes_run()[:5] == FIVE
