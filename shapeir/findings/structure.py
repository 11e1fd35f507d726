"""Codes for how a model is put together."""

from shapeir.findings.finding import Code, Severity

UNDEFINED_TENSOR = Code(
    "undefined-tensor",
    "A node or a graph output reads a tensor that nothing defines.",
    reason="Every name must be a graph input, an initializer or the output of a node.",
    example="g (float[4] x) => (float[4] y) { y = Add(x, bias) }",
    fix="This follows from editing a graph: a tensor was renamed or removed, but not where it is "
    "read. Rename it in every reader, those in subgraphs too, or export again.",
)
DUPLICATE_TENSOR = Code(
    "duplicate-tensor",
    "One tensor name is defined twice.",
    reason="Each tensor has exactly one source. Two initializers of one name are only a warning, "
    "as onnxruntime takes the last.",
    example="g (float[4] x) => (float[4] y) {\n  y = Relu(x)\n  y = Neg(x)\n}",
    fix="Give one of them another name. Before merging two models, apply "
    "`onnx.compose.add_prefix` to one.",
)
DUPLICATE_NODE_NAME = Code(
    "duplicate-node-name",
    "Two nodes of one graph have the same name.",
    reason="onnx's checker lets this pass, but onnxruntime refuses to load the model.",
    example="g (float[4] x) => (float[4] y) {\n  [act] t = Relu(x)\n  [act] y = Neg(t)\n}",
    fix="Rename one node, or clear both names. In Keras, give layers unique names.",
)
CYCLE = Code(
    "cycle",
    "A node depends on its own output.",
    reason="No order of the nodes computes every input before it is read.",
    example="g (float[4] x) => (float[4] y) {\n  t = Add(x, y)\n  y = Relu(t)\n}",
    fix="A node inserted after a tensor often ends up reading its own result, when every reader "
    "of that tensor is rewired. Leave the new node's own input as it was. State needs a Loop.",
)
UNSORTED_NODES = Code(
    "unsorted-nodes",
    "A node is listed before a node whose output it reads.",
    Severity.WARNING,
    reason="The spec requires topological order. onnxruntime sorts the nodes itself, but onnx's "
    "checker and other runtimes refuse the file.",
    example="g (float[4] x) => (float[4] y) {\n  y = Neg(t)\n  t = Relu(x)\n}",
    fix="Sort the nodes after editing the graph, or insert new ones before their readers.",
)
RECURSIVE_FUNCTION = Code(
    "recursive-function",
    "A local function calls itself.",
    reason="Runtimes inline functions, and inlining a recursive function never ends.",
    example="g (float[4] x) => (float[4] y) { y = local.Again(x) }\n"
    '<domain: "local", opset_import: ["local": 1]>\n'
    "Again (a) => (b) { b = local.Again(a) }",
    fix="Write the repetition as a Loop. If two functions share a name by accident, rename one.",
)
OUTER_OUTPUT = Code(
    "outer-output",
    "A subgraph or a function returns a tensor from outside, with no node in between.",
    reason="onnxruntime refuses such a model at load, even if that branch never runs.",
    example="g (float[4] x, bool c) => (float[4] y) {\n  y = If(c) <\n"
    "    then_branch = a () => (float[4] t) { t = Neg(x) },\n"
    "    else_branch = b () => (float[4] x) {}>\n}",
    fix="Put an Identity node inside, and return its output. An optimiser that removes Identity "
    "nodes often causes this.",
)
MISSING_TYPE = Code(
    "missing-type",
    "An input or an annotation has no element type.",
    reason="onnxruntime refuses an input without a type, and any declared tensor whose element "
    "type is 0, which stands for undefined.",
    example="g (undefined[4] x) => (float[4] y) { y = Cast<to = 1>(x) }",
    fix="Set `elem_type`. An output or a `value_info` may instead have no type at all.",
)
MISSING_OPSET = Code(
    "missing-opset",
    "The model does not import the domain of an operator that it uses.",
    Severity.WARNING,
    reason="The import says which version of an operator is meant. onnxruntime assumes its "
    "newest for a domain that it knows, and refuses a model with no import at all.",
    example="g (float[4] x) => (float[4] y) { y = ai.onnx.ml.Binarizer(x) }",
    fix="Add the domain to the model's `opset_import`. In PyTorch, pass `custom_opsets`.",
)
TENSOR_DATA = Code(
    "tensor-data",
    "The data of a constant does not fit its dims or its dtype.",
    reason="The stored bytes must be exactly the elements that the dims require. A sparse tensor "
    "needs one index for each value, inside its dims and in ascending order. Indices that are out "
    "of order or repeated are a warning, since onnxruntime takes them.",
    example="g (float[4] x) => (float[4] y) <float[4] w = {1, 2}> { y = Add(x, w) }",
    fix="A tool changed the dims or the dtype but not the data. Build the tensor again with "
    "`onnx.numpy_helper.from_array`.",
)
EXTERNAL_DATA = Code(
    "external-data",
    "External data is missing, too short, or outside the model's folder.",
    reason="A large model keeps its weights in files that it names relative to itself. Runtimes "
    "refuse a path that leaves the model's folder.",
    example="g (float[4] x) => (float[4] y)\n"
    '  <float[4] w = ["location": "weights.bin"]> { y = Add(x, w) }',
    fix="Copy or download the data file with the model, under the name that it was saved with. "
    "To rename it, load the model and save it again.",
)
