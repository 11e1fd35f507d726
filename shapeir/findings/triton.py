"""Codes for a Triton config that does not fit its model."""

from shapeir.findings.finding import Code, Severity

TRITON_LOAD = Code(
    "triton-load",
    "Triton does not load the model with this config.",
    reason="Its onnxruntime backend compares the names, types and dims in `config.pbtxt` with "
    "those that onnxruntime reports. An input may fix a dynamic axis, but an output must match "
    "exactly. With a `max_batch_size` above 0, `dims` leaves out axis 0. The server also "
    "refuses unknown fields, settings that do not fit each other, a warm-up that fails, and a "
    "name or a file that the model's folder does not have. A byte order mark is refused too. "
    "After a loop, or an operator that onnx does not know, onnxruntime may report more than "
    "shapeir predicts, so both the declared and the true size of an output pass. For states and "
    "batch inputs, only names and types are compared with the model.",
    fix="Correct the config, or start from `shapeir contract MODEL --format triton`. Fields are "
    "those of Triton's schema of April 2026: if your server has a newer one, accept the finding "
    "in a baseline.",
)
TRITON_SIZE = Code(
    "triton-size",
    "The Triton config asks for a size at which the model fails.",
    reason="Triton looks only at the declared shapes. It loads a config with a fixed dim or a "
    "`max_batch_size` that the contract refuses, and then the requests fail.",
    fix="Use only the sizes that `shapeir contract` lists. `shapeir fix --dynamic-batch` can free "
    "a batch that is frozen.",
)
TRITON_BATCHING = Code(
    "triton-batching",
    "Triton batches a model whose results it cannot split by request.",
    reason="Triton joins requests along axis 0, and cuts each output along axis 0. If rows mix, "
    "one user's answer depends on another's request. If an output has no row for each row of the "
    "inputs, it is cut in the wrong place.",
    fix="Remove `dynamic_batching` if rows mix. Set `max_batch_size: 0` if the batch is not axis 0 "
    "of every input and output.",
)
TRITON_DOUBT = Code(
    "triton-doubt",
    "shapeir could not decide whether a part of the Triton config fits the model.",
    Severity.WARNING,
    reason="The message says which: rows that are not proven independent, a size that could not "
    "be decided, or a setting that only some servers load. For example, bfloat16 needs a "
    "backend from March 2026 or later.",
    fix="Test that part with `shapeir verify`, or on the server.",
    unchecked=True,
)
