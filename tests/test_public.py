"""What is promised for good. A name may be added to these lists, and never taken from them."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from shapeir.api.options import Keywords
from shapeir.cli.parser import build_parser
from tests.command import shapeir

NAMES = {
    "shapeir": """
        Contract DType EnumMask Finding Layout Pass PassManager Permutation Report Severity
        ShapeirError TensorShape check check_all infer load save
    """,
    "shapeir.plugin": """
        BROADCASTING INVALID_PERMUTATION UNARY Claim Code Context Contract DType Dialect Dim
        Engine Finding Graph Inference Layout MacTable MapType Node Op Operand OptionError
        OptionalType Origin Pass Permutation SequenceType Severity Sizes Step Symbol Target
        TensorShape Type WorstCase all_of any_of as_pass byte_size ceildiv claims counted
        describe divisible eq evaluate ge gt infer_shapes innermost le listed lt maximum minimum
        ne origin_of product rule suggestion total worst_case
    """,
    "shapeir.testing": """
        assert_finding assert_rule_agrees assert_shapes assert_valid
    """,
    "shapeir_passes": """
        BroadcastInference Budget Cost DeclaredTypes DefaultOrder InputContract LayoutAdvice
        LayoutPadding PermutationValidity RemoveTransposes ShapeInference SparseNetworks
        TargetSupport UnusedInputs
    """,
    "shapeir_passes.sparse.minkowski": """
        CoordinateKey Kernel Minkowski Region
    """,
}

PLUGINS = "--config --plugin --passes --skip"
ANALYSIS = f"{PLUGINS} --shape --dim --value --layout --engine --budget --timings"
STRICTNESS = "--ignore --fail-on --strict --no-strict"
GATE = f"{STRICTNESS} --target --select --baseline --update-baseline"
FLAGS = {
    "check": f"{ANALYSIS} {GATE} --format -o --output -j --jobs",
    "infer": f"{ANALYSIS} --format -o --output",
    "contract": f"{ANALYSIS} --format -o --output",
    "layout": f"{ANALYSIS} --format",
    "cost": f"{ANALYSIS} --format --largest",
    "diff": f"{ANALYSIS} {STRICTNESS} --format",
    "verify": f"{ANALYSIS} {STRICTNESS} --format --inputs",
    "report": f"{ANALYSIS} {GATE} -o --output",
    "explain": f"{PLUGINS} --format",
    "passes": f"{PLUGINS} --format",
    "targets": f"{PLUGINS} --format",
}

KEYWORDS = """
    shape dim value plugin passes skip options layout engine budget target select ignore fail_on
    strict baseline config
"""

PASSES = """
    permutation-validity shape-inference default-order broadcast-inference layout-padding
    declared-types input-contract unused-inputs sparse-networks target-support remove-transposes
    cost budget layout-advice
"""

CODES = """
    axis-range block-waste broadcast-blow-up broadcast-mismatch cancelling-transposes
    contract-narrowed cost-changed cpu-fallback cycle declared-shape declared-type dim-mismatch
    dtype-mismatch duplicate-node-name duplicate-tensor external-data failing-branch
    formula-changed frozen-dim graph-pieces identity-transpose index-range input-changed
    input-size invalid-attribute invalid-operand invalid-permutation invalid-size kernel-maps
    layout-dtype missing-opset newer-opset not-verified oldest-release opset-raised
    output-changed over-budget pass-not-run rank-mismatch recursive-function repeated-kernel-map
    reshape-size run-failed runtimes-differ sparse-coordinates sparse-grid sparse-inverse
    sparse-parser sparse-pitfall sparse-rulebook target-dtype target-limit target-operator
    target-unchecked target-version tensor-core-alignment tensor-data transposes-removed
    unblocked-conv unchecked-operator undecided-budget undecided-change undecided-condition
    undecided-range undefined-tensor unknown-operator unresolved-tensor unsorted-nodes
    unused-input wrong-arity wrong-contract wrong-formula
"""


def commands():
    (action,) = (each for each in build_parser()._actions if each.dest == "command")
    return action.choices


@pytest.mark.parametrize("name", NAMES)
def test_the_names_of_a_module(name):
    module = import_module(name)
    assert set(module.__all__) == set(NAMES[name].split())
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


def test_the_docs_list_all_that_a_plugin_may_import():
    page = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()
    table = page.partition("## All of `shapeir.plugin`")[2]
    assert set(re.findall(r"`(\w+)[`(]", table)) == set(NAMES["shapeir.plugin"].split())


def test_the_commands():
    assert set(commands()) == set(FLAGS)


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags_of_a_command(command):
    found = {flag for each in commands()[command]._actions for flag in each.option_strings}
    assert found == {"-h", "--help", *FLAGS[command].split()}


def test_the_keywords_of_check():
    assert set(Keywords.__annotations__) == set(KEYWORDS.split())


@pytest.mark.parametrize(
    ("command", "field", "promised"),
    [("passes", "passes", PASSES), ("explain", "codes", CODES)],
    ids=["passes", "codes"],
)
def test_the_names_that_a_command_lists(command, field, promised):
    listed = shapeir(command, "--format", "json").json[field]
    assert {each["name"] for each in listed} == set(promised.split())
