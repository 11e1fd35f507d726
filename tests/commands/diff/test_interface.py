import pytest

from tests.saving import found

OLD = "g (float[n] x) => (float[n] y, float[n] z) { y = Relu(x)  z = Neg(x) }"


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (OLD.replace("x", "image"), "input 'x' is now called 'image'"),
        (OLD.replace("float", "double"), "input 'x' was float32 [n] and is now float64 [n]"),
        (OLD.replace("[n]", "[1,n]"), "input 'x' was float32 [n] and is now float32 [1, n]"),
        (OLD.replace(" x)", " x, bool on)"), "input 'on' is new and has no default"),
        (OLD.replace("z", "logits"), "output 'z' is now called 'logits'"),
        (OLD.replace(", float[n] z", ""), "output 'z' was removed"),
        (
            OLD.replace("float[n] z", "int64[n] z").replace("Neg", "Cast<to=7>"),
            "output 'z' was float32 [n] and is now int64 [n]",
        ),
        (
            OLD.replace("float[n] z", "seq(float) z").replace("Neg", "SequenceConstruct"),
            "output 'z' was float32 [n] and is now sequence of float32 [n]",
        ),
    ],
)
def test_breaks(diff, new, message):
    result = diff(OLD, new)
    assert result.status == 1
    assert result.json["findings"][0]["message"].startswith(message)


def test_a_removed_input_breaks(diff):
    result = diff(OLD.replace(" x)", " x, bool on)"), OLD)
    assert (result.status, result.json["findings"][0]["message"]) == (1, "input 'on' was removed")


def test_defaults(diff):
    required = OLD.replace(" x)", " x, float gain)")
    optional = required.replace("{", "<float gain = {1}> {")
    assert diff(OLD, optional, "--fail-on", "warning").status == 0
    assert diff(required, optional, "--fail-on", "warning").status == 0
    assert "has lost its default" in diff(optional, required).json["findings"][0]["message"]
    assert found(diff(optional, OLD))[0] == "warning input-changed"


def test_moved_and_added_outputs_do_not_break(diff):
    moved = OLD.replace("y, float[n] z", "z, float[n] y")
    assert found(diff(OLD, moved))[0] == "warning output-changed"
    assert diff(OLD, moved, "--fail-on", "warning").status == 1
    added = diff(OLD.replace(", float[n] z", ""), OLD)
    assert (added.status, found(added)[0]) == (0, "info output-changed")


def test_only_a_raised_opset_is_noted(diff):
    raised = diff(OLD, OLD, opsets=(14, 21))
    assert (raised.status, found(raised)) == (0, ["info opset-raised"])
    assert found(diff(OLD, OLD, opsets=(21, 14))) == []
