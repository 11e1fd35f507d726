import subprocess
import sys

SCRIPT = """
import sys

class Refuse:
    def find_spec(self, name, *_):
        if name == "torch":
            sys.exit("torch was imported")

sys.meta_path.insert(0, Refuse())
import onnx.parser, shapeir

model = onnx.parser.parse_model(
    '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
)
assert shapeir.verify(model, against=model).ok
assert not shapeir.verify(model, against=lambda feeds: feeds["x"]).ok
"""


def test_torch_is_imported_only_for_a_module():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
