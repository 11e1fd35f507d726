import pytest

from tests.command import shapeir
from tests.saving import saved


@pytest.fixture
def diff(tmp_path):
    """Compare two models, and check on the way that the saved contract gives the same result."""

    def run(old, new, *flags, opsets=(21, 21)):
        before = saved(tmp_path / "old.onnx", old, opsets[0])
        after = saved(tmp_path / "new.onnx", new, opsets[1])
        result = shapeir("diff", before, after, "--format", "json", *flags)
        contract = tmp_path / "old.json"
        contract.write_text(shapeir("contract", before, "--format", "json").out)
        assert shapeir("diff", contract, after, "--format", "json", *flags) == result
        return result

    return run
