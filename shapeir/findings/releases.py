"""Codes for what a new release of a model does to the callers of the old one."""

from shapeir.findings.finding import Code, Severity

INPUT_CHANGED = Code(
    "input-changed",
    "An input was renamed, removed or retyped, or a new one is required.",
    reason="Callers feed inputs by name, and a runtime refuses a name, a dtype or a rank that the "
    "model does not declare. For an input with a default this is a warning, as few callers "
    "feed one.",
    fix="Export with the old `input_names` and dtypes. Give a new input a default value.",
)
OUTPUT_CHANGED = Code(
    "output-changed",
    "An output was renamed, removed or retyped.",
    reason="Callers fetch outputs by name or by position. An output that only moved is a warning, "
    "and a new one is a note.",
    fix="Export with the old `output_names`, and put new outputs last.",
)
FORMULA_CHANGED = Code(
    "formula-changed",
    "An output has another shape for the same inputs.",
    reason="Dims are matched by their place in the inputs, so renaming one changes nothing. It is "
    "only a warning where the old model broke its own declared shape and the new one keeps it.",
    fix="Look for a size that the export turned into a constant, or for a changed stride or head.",
)
CONTRACT_NARROWED = Code(
    "contract-narrowed",
    "A size or a value that used to work no longer does.",
    reason="The size in the message is one that the old contract accepts, and at which the rules "
    "of the new model fail. Only the sizes given with `--shape` and `--dim` count, if any are.",
    fix="Export with the axis dynamic or the table as large as before. If no caller uses such "
    "sizes, say which they do use with `--dim`.",
)
INDEPENDENCE_LOST = Code(
    "independence-lost",
    "The rows of a batch were independent, and now they mix.",
    reason="A server may put requests from different users into one batch for the old model. In "
    "the new one, a row's result depends on the other rows or on its place among them.",
    fix="Run `shapeir check` on the new model to see where. If callers send one row at a time, say "
    "so with `--dim batch=1`.",
)
UNDECIDED_CHANGE = Code(
    "undecided-change",
    "shapeir could not decide whether a change breaks a caller.",
    Severity.WARNING,
    reason="Where the prover gave up on a condition of the input dims, this is an error and the "
    "command exits with 2. Where the answer depends on data, or on a shape that is unknown, it is "
    "a warning, which fails `--strict`. So is a new limit on values that had no known one, or a "
    "batch that is no longer proven independent. With an unknown shape, only a few sizes are "
    "tried.",
    fix="Give the sizes that callers use with `--dim`, and a plugin for operators with no rule.",
    unchecked=True,
)
OPSET_RAISED = Code(
    "opset-raised",
    "The new model needs a newer opset, another domain or a newer IR version.",
    Severity.INFO,
    reason="Callers' code is not affected, but an older runtime may refuse to load the model.",
    fix="Run `shapeir check --target` with the oldest runtime that you support.",
)
COST_CHANGED = Code(
    "cost-changed",
    "The new model differs in parameter bytes, multiply-accumulates or peak memory.",
    Severity.INFO,
    reason="The totals are those of `shapeir cost`, at a size that both models accept. A total is "
    "compared only if it is an exact formula of the input dims in both.",
    fix="Run `shapeir cost` on each model to see which nodes differ.",
)
