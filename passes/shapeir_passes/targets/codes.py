"""Codes for what a target refuses, or leaves to the CPU."""

from shapeir.plugin import Code, Severity

_STOPS_LOADING = "onnxruntime will not load it"

TARGET_VERSION = Code(
    "target-version",
    "The target does not read the model's IR version or opset.",
    reason="A runtime reads only the versions that existed when it was released. By default "
    "onnx's helpers write the newest version that they know, which is often too new for every "
    "runtime.",
    fix="Export at an opset that the target has (`opset_version` in PyTorch), or upgrade the "
    "runtime. For the IR version alone, it is usually enough to lower `model.ir_version`.",
)
TARGET_OPERATOR = Code(
    "target-operator",
    "The target has no implementation of an operator, in this version.",
    reason="A runtime implements operators version by version, and only some of them. Those of "
    "other vendors need a custom operator library or a TensorRT plugin.",
    fix="Export at another opset, or without the optimiser or quantiser that brought the operator "
    "in. If you ship its implementation yourself, accept the finding in a baseline.",
)
TARGET_DTYPE = Code(
    "target-dtype",
    "The target does not implement an operator for this element type.",
    reason="The spec allows far more types than runtimes implement. It is only a warning where "
    "the target narrows the type, or where its documented list is known to be incomplete.",
    fix="Cast to a type that the target takes before the node, and back after it. In PyTorch, "
    "float64 usually comes in with a numpy array: convert that with `.float()`.",
)
TARGET_LIMIT = Code(
    "target-limit",
    "The model is valid, but goes past a limit of the target.",
    reason="Runtimes restrict ranks, sizes, attributes and how constants are stored, and need "
    "some operands to be known when the model is loaded.",
    fix="Change the layer to keep within the limit that the message names. Where an operand must "
    "be constant, fix the input sizes and fold constants before deploying.",
)
TARGET_DIFFERS = Code(
    "target-differs",
    "The target runs this node, and computes other results than ONNX defines.",
    Severity.WARNING,
    reason="A runtime may ignore an attribute or an input that it does not implement, and give "
    "no error.",
    fix="Write the layer without what the message names. `shapeir verify --runtime openvino` shows "
    "how far the outputs move.",
)
TARGET_UNCHECKED = Code(
    "target-unchecked",
    "shapeir could not decide whether the target supports a node.",
    Severity.WARNING,
    reason="The answer depends on a type, a rank or a size that is not known.",
    fix="Bound the sizes with `--dim NAME=LOW..HIGH`. After an operator that has no shape rule, "
    "add one in a plugin.",
    unchecked=True,
)
TARGET_DATA = Code(
    "target-data",
    "The check for one release of the target used data from another release.",
    Severity.INFO,
    reason="shapeir does not have the source of every release. The release that you named may "
    "support more, or less, than the one in the message.",
    fix="If a finding matters, confirm it with that release, such as with `trtexec --onnx=MODEL`.",
)
OLDEST_RELEASE = Code(
    "oldest-release",
    "The oldest release of onnxruntime that loads the model.",
    Severity.INFO,
    reason="It is the lower bound to put in the requirements of whatever ships the model.",
    fix="To reach older releases, change what is named as the cause.",
)
CPU_FALLBACK = Code(
    "cpu-fallback",
    "An accelerator leaves a node to the CPU.",
    Severity.WARNING,
    reason="The model still runs, but tensors are copied off the device and back around the node.",
    fix="Follow the finding's help: pin the dims with `shapeir fix --fold --dim NAME=SIZE`, use "
    "another type or opset, replace the operator, or move it to the start or the end of the model.",
)
GRAPH_PIECES = Code(
    "graph-pieces",
    "The number of pieces into which an accelerator splits the graph.",
    Severity.WARNING,
    reason="Each piece is launched separately and waits for the CPU, so a model in many pieces is "
    "often slower than on the CPU alone. With no fall-back at all, this is only a note. A "
    "baseline keeps accepting it while the same nodes are split in the same or a better way.",
    fix="Remove the fall-backs in the middle of the graph first, as each of them adds a piece.",
)
IR_VERSION = Code(
    "ir-version",
    "No known release of onnxruntime reads the model's IR version.",
    Severity.WARNING,
    reason="By default onnx's helpers write the newest IR version that they know. That is often "
    "too new for every runtime, even if the graph needs nothing new.",
    example='<ir_version: 99, opset_import: ["": 18]>\n'
    "g (float[4] x) => (float[4] y) { y = Relu(x) }",
    fix="Lower `model.ir_version`, or pass `ir_version` to `onnx.helper.make_model`.",
    caveat=_STOPS_LOADING,
)
OPSET_VERSION = Code(
    "opset-version",
    "No known release of onnxruntime reads an opset that the model imports.",
    Severity.WARNING,
    reason="onnx's helpers import their own newest opset unless they are given one. onnxruntime "
    "refuses an opset that is newer than it supports, even for a domain that no node uses.",
    example='<ir_version: 10, opset_import: ["": 29]>\n'
    "g (float[4] x) => (float[4] y) { y = Relu(x) }",
    fix="Export at an older opset (`opset_version` in PyTorch, `opset_imports` in `make_model`).",
    caveat=_STOPS_LOADING,
)
NO_KERNEL = Code(
    "no-kernel",
    "No known release of onnxruntime loads this node on the CPU.",
    Severity.WARNING,
    reason="The spec allows more operators, types and attributes than onnxruntime implements. "
    "Another runtime, or a GPU provider, may have what the CPU lacks.",
    example="g (int64[1,1,4,4] x) => (int64[1,1,8,8] y) <float[4] s = {1, 1, 2, 2}> {\n"
    '  y = Resize(x, "", s)\n}',
    fix="Cast to a type that has a kernel before the node, and back after it, or change what the "
    "message names. If the model is for another runtime, ignore this code.",
    caveat=_STOPS_LOADING,
    supersedes="runtimes-differ",
)
UNSUPPORTED_FORM = Code(
    "unsupported-form",
    "onnxruntime loads this node, but its CPU kernel refuses it on every run.",
    Severity.WARNING,
    reason="The spec allows forms that the kernel does not implement, such as a zero point for "
    "each row of a matrix. Another runtime may run them.",
    example="g (uint8[2,3] x, uint8[3,4] w, uint8[2] z) => (int32[2,4] y) {\n"
    "  y = MatMulInteger(x, w, z)\n}",
    fix="Use the form that the message names. Quantise activations per tensor, and only weights "
    "per channel.",
    caveat="onnxruntime will not run it",
)
