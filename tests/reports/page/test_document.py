"""What a page holds, as far as that shows without a browser."""

import os
import subprocess
import sys

from shapeir.reports.page import render
from tests.notation import check
from tests.reports.page.tab import MODELS


def test_the_same_model_gives_the_same_bytes(tmp_path):
    for seed in "12":
        command = ["report", MODELS / "unet.onnxtxt", "-o", tmp_path / seed]
        start = [sys.executable, "-c", "from shapeir.cli import run; run()"]
        subprocess.run([*start, *command], env={**os.environ, "PYTHONHASHSEED": seed}, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_the_policy_allows_no_request_and_no_eval():
    page = render(check(MODELS / "cnn.onnxtxt"))
    assert "default-src &#39;none&#39;" in page
    assert "unsafe-" not in page


def test_findings_that_repeat_are_one_entry():
    layers = "\n".join(f"[layer{n}] y{n} = MatMul(x, x)" for n in range(3))
    page = render(check(f"g (float[2,3] x) => (float[?,?] y0) {{ {layers} }}"))
    assert page.count('class="card finding"') == 1
    assert "3 times" in page


def test_what_was_not_checked_is_said():
    page = render(check("g (float[n] x) => (float[?] y) { y = local.Strange(x) }"))
    assert "<code>local.Strange</code> has no rule (1 node)" in page
    assert "The contract is partial" in page


def test_a_name_cannot_end_the_script():
    page = render(check('g (float[2,3] x) => (float[?,?] y) { ["</script><b>"] y = MatMul(x, x) }'))
    assert page.count("</script>") == 2
    assert "&lt;/script&gt;&lt;b&gt;" in page


def test_making_a_page_leaves_the_report_as_it_was():
    report = check(MODELS / "unet.onnxtxt")
    before = report.passes.valid
    assert 'id="chart"' in render(report)
    assert report.passes.valid == before
