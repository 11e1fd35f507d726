"""Codes for the sizes of a model's inputs."""

from shapeir.findings.finding import Code, Severity

INPUT_SIZE = Code(
    "input-size",
    "A size that was asked for does not work.",
    reason="Every size given with `--shape` or `--dim` must agree with what the inputs declare, "
    "and must run for some size of the dims that were not given.",
    fix="Use only the sizes that `shapeir contract` lists, or export again with a larger table, "
    "padding inside the model, or a dynamic axis.",
)
FROZEN_DIM = Code(
    "frozen-dim",
    "An axis is declared dynamic, but the model works at only one size or a few nearby sizes. "
    "Or it works for only one number of results of a search, such as NonZero.",
    Severity.WARNING,
    reason="Tracing records the sizes of the example input as constants wherever the model's code "
    "turns a size into a Python int. The export then runs at the example's size and no other, or "
    "at the few sizes that a stride rounds to the same number, such as 57..64.",
    example="g (float[batch,6] x) => (float[?,?,?] y)\n"
    "  <int64[3] s = {1, 2, 3}> { y = Reshape(x, s) }",
    fix="Find the code behind the constant, and take the size from `x.shape` without `int()` or "
    "`len()`. Export with an example size above 1. If one size is meant, declare it.",
)
BATCH_OF_ONE = Code(
    "batch-of-one",
    "The batch is declared dynamic, but the model fails at a batch of 1.",
    Severity.WARNING,
    reason="A batch of 1 is the most common request to a served model. Tracing with a larger batch "
    "can record an index or a size that a single row does not reach.",
    example="g (float[batch,6] x) => (float[6] y)\n"
    "  <int64 second = {1}> { y = Gather(x, second) }",
    fix="Find the code behind the node, and make it follow the input's shape. If the model is "
    "meant for larger batches only, say so with `--dim batch=2..`.",
)
CONSTANT_OUTPUT = Code(
    "constant-output",
    "No output depends on the values of an input, a state is never written, or a node always "
    "gives one value.",
    Severity.WARNING,
    reason="The model runs, and ignores some or all of its data. Tracing stores as a constant "
    "whatever is computed outside the framework's tensors, and misses a state that is changed in "
    "place. A Softmax on the wrong axis may meet a size of 1, and then gives 1. One constant "
    "output beside others, such as anchors, is only an info. States are paired by their names, "
    "such as `present` and `past`. It is not reported for random numbers, a model that returns "
    "only shapes, the cache of cross-attention, or a size of 1 that you gave.",
    example="g (float[N,1] x) => (float[N,1] y) { y = Softmax(x) }",
    fix="Keep the computation in tensors, without `.numpy()`, `.item()` or `.tolist()`, and return "
    "the new state. Check the axis or the constant of the node. For one score, use a Sigmoid.",
)
UNDECIDED_RANGE = Code(
    "undecided-range",
    "shapeir could not decide whether the model works for a whole range of sizes.",
    reason="Either the condition is too hard to prove and the range is too large to try size by "
    "size, or the condition also depends on data or on an unknown size. The check could not be "
    "made, so the command exits with 2. shapeir tries up to 4,194,304 combinations of sizes, or "
    "4,096 if it must also search for dims that you did not give. For a partial contract it infers "
    "the shapes again at each one, or at 32 samples if that would visit over 524,288 nodes. A "
    "condition on the data alone does not stop a range from passing.",
    fix="Give narrower ranges or a step, or pin some of the dims. `shapeir verify` runs single "
    "sizes.",
    unchecked=True,
)
