"""Codes for a node that cannot run, or that could not be checked."""

from shapeir.findings.finding import Code, Severity

UNKNOWN_OPERATOR = Code(
    "unknown-operator",
    "The model's opset does not have this operator.",
    reason="An operator exists from the opset that added it until one that removed it.",
    example="g (float[4] x) => (float[4] y) { y = Upsample(x) }",
    fix="Export at an opset that has it (`opset_version` in PyTorch, `--opset` in tf2onnx). "
    "Editing the number in the file converts nothing. A custom operator needs its own domain.",
)
UNCHECKED_OPERATOR = Code(
    "unchecked-operator",
    "shapeir has no rule for this operator, so what it produces is unknown.",
    Severity.WARNING,
    reason="Inference goes on, but faults that involve these outputs cannot be seen, and the "
    "contract is partial.",
    example="g (float[4] x) => (float[4] y) { y = local.Secret(x) }",
    fix="Write a shape rule for it in a plugin, and pass that with `--plugin`.",
    unchecked=True,
)
NEWER_OPSET = Code(
    "newer-opset",
    "The model's opset is newer than the installed onnx.",
    Severity.WARNING,
    reason="Operators are checked by their newest known version, which may have changed since. "
    "So their element types are not checked, and a node that does not fit that version is left "
    "unchecked.",
    example='<ir_version: 10, opset_import: ["": 999]>\n'
    "g (float[4] x) => (float[4] y) { y = Relu(x) }",
    fix="Upgrade onnx, or export at an older opset.",
    unchecked=True,
)
UNRESOLVED_TENSOR = Code(
    "unresolved-tensor",
    "A tensor's dtype, rank or size could not be inferred. Only `--strict` reports this.",
    Severity.WARNING,
    reason="Faults that involve the tensor, or those computed from it, cannot be seen.",
    fix="Give the inputs' sizes with `--shape`, and the values of small ones with `--value`. If it "
    "cannot be known without running the model, accept it in a baseline.",
    unchecked=True,
)
UNDECIDED_CONDITION = Code(
    "undecided-condition",
    "A node has a requirement that depends on data or on an unknown size. Only `--strict` reports "
    "this.",
    Severity.WARNING,
    reason="No limit on the input sizes can guarantee the condition, so the node may still fail "
    "at run time.",
    fix="Fix the values of small inputs with `--value`. If the data always meets the condition, "
    "accept it in a baseline.",
    unchecked=True,
)
WRONG_ARITY = Code(
    "wrong-arity",
    "A node has too few or too many inputs or outputs.",
    reason="Each operator version has a fixed list. Several turned attributes into inputs, such as "
    "the axes of Squeeze in opset 13.",
    example="g (float[4] x) => (float[4] y) { y = Add(x) }",
    fix="If the opset number was edited, convert with `onnx.version_converter` or export again.",
)
INVALID_ATTRIBUTE = Code(
    "invalid-attribute",
    "An attribute is missing, unknown, of the wrong type, or has a value that is not allowed.",
    reason="onnxruntime checks attributes against the operator's version when it loads a model.",
    example="g (float[4] x) => (float[8] y) { y = Concat(x, x) }",
    fix="Compare the node with the operator's spec at the model's opset. If the opset number was "
    "edited, convert with `onnx.version_converter` or export again.",
)
DTYPE_MISMATCH = Code(
    "dtype-mismatch",
    "An input has an element type that the operator does not take.",
    reason="ONNX never promotes types: operands that share a type parameter must be of one type.",
    example="g (float[4] x, float16[4] h) => (float[4] y) { y = Add(x, h) }",
    fix="Insert a Cast, or correct the one named as the cause. A conversion to float16 often "
    "misses a constant or a Cast. In PyTorch, convert with `.to(x.dtype)` before the operation.",
)
RANK_MISMATCH = Code(
    "rank-mismatch",
    "An input has a rank that the operator does not take.",
    reason="Most operators give each axis a meaning, so they need a certain number of them.",
    example="g (float[2,3,4] x, float[4,5] w) => (float[?,?] y) { y = Gemm(x, w) }",
    fix="Look for a missing or extra Squeeze, Unsqueeze or Flatten before the node. In PyTorch, "
    "give `squeeze` its dim, or it also drops a batch of 1.",
)
AXIS_RANGE = Code(
    "axis-range",
    "An axis is out of range, or is named twice.",
    reason="A tensor of rank r has the axes -r to r-1.",
    example="g (float[2,3] x) => (float[2,3] y) { y = Softmax<axis=2>(x) }",
    fix="Correct the axis, or the node before it that changed the rank. A negative axis stays "
    "correct when a leading axis is removed.",
)
INVALID_PERMUTATION = Code(
    "invalid-permutation",
    "A permutation repeats an axis, leaves one out, or does not match the rank.",
    reason="`perm` must name each axis of the input once. onnx's checker accepts a short one.",
    example="g (float[1,2,3,4] x) => (float[?,?,?] y) { y = Transpose<perm=[0,2,1]>(x) }",
    fix="List every axis. If the input's rank changed, as when a batch axis was added, the "
    "permutation must change with it.",
)
BROADCAST_MISMATCH = Code(
    "broadcast-mismatch",
    "Two sizes cannot be broadcast: they differ, and neither is 1.",
    reason="Shapes are lined up from the last axis. On each axis the sizes must be equal, or one "
    "of them must be 1.",
    example="g (float[1,8,4,4] x, float[8] b) => (float[?,?,?,?] y) { y = Add(x, b) }",
    fix="Give a per-channel operand trailing axes of 1. If a size is a constant from the example "
    "input, compute it from `x.shape` in the model and export with that axis dynamic.",
)
DIM_MISMATCH = Code(
    "dim-mismatch",
    "Two sizes that must be equal are not.",
    reason="Inner dimensions of a product, channels of a convolution and the other axes of a "
    "Concat must agree exactly.",
    example="g (float[2,3] x, float[4,5] w) => (float[?,?] y) { y = MatMul(x, w) }",
    fix="Start at the cause, which is often a Transpose or a weight well before the node. Check "
    "too that the input is in the order that the model expects, NCHW or NHWC.",
)
RESHAPE_SIZE = Code(
    "reshape-size",
    "A Reshape would change the number of elements.",
    reason="The target must hold exactly the elements of the input, and the size that a -1 stands "
    "for must be a whole number.",
    example="g (float[2,6] x) => (float[?,?] y) <int64[2] s = {2, 5}> { y = Reshape(x, s) }",
    fix="Tracing turns Python ints into constants. Take sizes from `x.shape` without `int()` or "
    "`len()`, and export with the axis dynamic.",
)
INDEX_RANGE = Code(
    "index-range",
    "An index lies outside the axis that it selects from.",
    reason="Indices into an axis of size n run from -n to n-1. It is only a warning if a range "
    "given with `--value` makes an index negative, or if an input of a fixed length runs only when "
    "it has padding.",
    example="g (float[3,2] x) => (float[2] y) <int64 i = {3}> { y = Gather(x, i) }",
    fix="For a position table, keep the sequence within its rows, or export with a longer one. "
    "For token ids, use the tokenizer that belongs to the model.",
)
INVALID_SIZE = Code(
    "invalid-size",
    "A size is too small, too large, or not a multiple of what the operator needs.",
    reason="A window must fit its input, the channels must be a multiple of the groups, and split "
    "sizes must add up to the axis.",
    example="g (float[1,1,2] x, float[1,1,3] w) => (float[?,?,?] y) { y = Conv(x, w) }",
    fix="Use a size that `shapeir contract` lists, or pad the input inside the model.",
)
INVALID_OPERAND = Code(
    "invalid-operand",
    "A constant input has a value that the operator does not allow.",
    reason="Targets, steps, scales and counts are inputs, so onnx's checker never looks at them.",
    example="g (float[2,6] x) => (float[?,?] y) <int64[2] s = {-1, -1}> { y = Reshape(x, s) }",
    fix="Correct the constant that is named as the cause.",
)
RUNTIMES_DIFFER = Code(
    "runtimes-differ",
    "onnxruntime and the spec disagree about this node.",
    Severity.WARNING,
    reason="The shapes follow onnxruntime. Another runtime may give other sizes, or refuse it.",
    example="g (float[4] x, float[4] s) => (float[4] y) {\n"
    "  y = SimplifiedLayerNormalization(x, s)\n}",
    fix="Write the node in a form on which they agree: use explicit pads, windows that fit the "
    "input, and slice ends inside the axis.",
)
FAILING_BRANCH = Code(
    "failing-branch",
    "A branch or a loop body fails whenever it runs, and data decides whether it does.",
    Severity.WARNING,
    reason="The model works until an input takes that path, which tests can easily miss.",
    example="g (float[2,3] x, bool c) => (float[?,?] y) {\n  s = Shape(x)\n  r = Reshape(x, s)\n"
    "  y = If(c) <\n"
    "    then_branch = a () => (float[?,?] t) { t = MatMul(r, r) },\n"
    "    else_branch = b () => (float[?,?] e) { e = Relu(x) }>\n}",
    fix="Correct the node in the branch, or remove the branch if it is never meant to run.",
)
FAILS_ON_EMPTY = Code(
    "fails-on-empty",
    "A node fails when a search before it, such as NonMaxSuppression, finds nothing, or when a "
    "KV cache is empty.",
    Severity.WARNING,
    reason="A picture with no object in it is ordinary data, but tests rarely have one. A cache "
    "is empty in the first step.",
    example="g (float[N,4] x, bool[N] keep) => (float[?,?] y) <int64[2] s = {0, -1}> {\n"
    "  kept = Compress<axis=0>(x, keep)\n  y = Reshape(kept, s)\n}",
    fix="In a Reshape, write the size in place of the -1, because -1 cannot be computed when "
    "another axis is 0, and set `allowzero`, because a 0 otherwise copies a size of the input. "
    "For a TopK, take the smaller of k and the count. Or skip the empty case with an If.",
)

AT_LOAD = frozenset({UNKNOWN_OPERATOR, WRONG_ARITY, INVALID_ATTRIBUTE, DTYPE_MISMATCH})
"""Faults for which a runtime refuses a model even in a branch that never runs."""
