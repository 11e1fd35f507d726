import pytest

from shapeir.errors import PluginError
from shapeir.plugin import Dialect, as_pass, rule
from tests.notation import check, codes

SPOKEN = "g (float[2,3] x) => (y) { t = Mark(x) y = Flatten<keep=1>(t) }"


@rule("Mark", "Flatten")
def unchanged(op, x):
    op.notes(list).append(op.node.op_type)
    return x


OURS = Dialect("Mark", [unchanged])


def test_a_dialect_replaces_rules_and_schemas_only_where_it_is_spoken():
    assert codes(SPOKEN, plugin=OURS) == []
    plain = "g (float[2,3] x) => (y) { y = Flatten<keep=1>(x) }"
    assert codes(plain, plugin=OURS) == ["invalid-attribute"]


def test_notes_reach_passes_and_belong_to_one_analysis():
    read = as_pass(name="read")(lambda context: context.graph.notes[list])
    for _ in range(2):
        assert check(SPOKEN, plugin=[OURS, read]).passes.result(read) == ["Mark", "Flatten"]


def test_a_rule_for_a_dialects_operator_must_override():
    def flat(op, x):
        return x.with_dims(x.elements())

    with pytest.raises(PluginError, match="both have a rule for Mark"):
        check(SPOKEN, plugin=[OURS, rule("Mark")(flat)])
    report = check(SPOKEN, plugin=[OURS, rule("Mark", overrides=True)(flat)])
    assert str(report.graph.shape("y")) == "[6]"


def test_a_broken_dialect_is_a_plugins_failure():
    with pytest.raises(PluginError, match="dialect of Mark failed: ModuleNotFoundError"):
        check(SPOKEN, plugin=Dialect("Mark", "no_such_rules"))
