"""Codes for what runs in onnxruntime show."""

from shapeir.findings.finding import Code, Severity

WRONG_FORMULA = Code(
    "wrong-formula",
    "A tensor's real shape or dtype is not the inferred one.",
    reason="The node's inputs were as inferred and an output was not, so its shape rule is wrong "
    "for this runtime. Mismatches that follow from it are left out.",
    fix="Correct the rule if a plugin brings it. Else it is a bug in shapeir: please report it.",
)
WRONG_CONTRACT = Code(
    "wrong-contract",
    "The model runs at a size that the contract refuses.",
    reason="A rule requires more than onnxruntime does, with optimisation off.",
    fix="Correct the rule if a plugin brings it. Else it is a bug in shapeir: please report it.",
)
RUN_FAILED = Code(
    "run-failed",
    "The runtime refuses the model, or fails or crashes at a size that the contract accepts.",
    reason="Either the contract misses a requirement, the runtime lacks a kernel, or the model "
    "needs input values that the generated inputs do not have.",
    fix="Give real inputs with `--inputs FILE.npz`. If it fails with those too, read the "
    "runtime's message.",
)
NOT_VERIFIED = Code(
    "not-verified",
    "A size was not run, or its run gave no answer.",
    Severity.WARNING,
    reason="The run would take too much memory or time, or it failed at a node whose requirements "
    "depend on data, as indices do. If no run is left, this is an error and the command exits "
    "with 2.",
    fix="Bound the dims with `--dim`, or give real inputs with `--inputs FILE.npz`.",
    unchecked=True,
)
NOT_FINITE = Code(
    "not-finite",
    "In a real run, a node gives NaN or inf from finite inputs.",
    reason="It is an error if the NaN or inf reaches an output, and a warning if later nodes turn "
    "it into ordinary numbers. A mask of -inf, or a NaN that the model replaces, is no fault.",
    fix="Guard the node with an epsilon or a Clip, or keep it in float32. If the generated inputs "
    "are the cause, give real ones with `--inputs FILE.npz`.",
)
OUTPUTS_DIFFER = Code(
    "outputs-differ",
    "The model's outputs are not those of its reference.",
    reason="The reference is what `--against` names, or with `--runtime` the model on the CPU. An "
    "export that was traced often agrees with it only at the sizes of the example. As a warning, "
    "it says that onnxruntime's default optimisation changes the outputs.",
    fix="If the difference is only rounding, allow it with `--min-cosine`, `--rtol` or `--atol`. "
    "Else start at the node that it names. If only some sizes differ, look there for a constant "
    "that should have been computed from a shape.",
)
NEEDS_FLOAT32 = Code(
    "needs-float32",
    "In a real run, a tensor has values that float16 cannot hold.",
    Severity.WARNING,
    reason="Its largest magnitude is over 65504, or so small that all its values become 0. Only "
    "`verify --precision float16` looks for this.",
    fix="Convert with `shapeir fix --float16`, or give another converter the `node_block_list` "
    "that `verify` prints.",
)
PADDING_LEAK = Code(
    "padding-leak",
    "In a real run, the padding of a row changes its result.",
    Severity.WARNING,
    reason="A request then gives a result that depends on the longest other request in its batch. "
    "It is an error if `--mask` names the mask. Some models leak by design, through a convolution "
    "over the padding or dynamic quantisation.",
    fix="Apply the mask at the node that it names. If the leak is by design, run one row at a "
    "time or batch rows of one length, and accept it with `--ignore padding-leak`.",
    is_property=True,
)
FUTURE_LEAK = Code(
    "future-leak",
    "In a real run, a position of a causal model changes when later ones do.",
    Severity.WARNING,
    reason="The model then gives other results token by token than on a whole sequence. It is an "
    "error if `--causal` names the dim.",
    fix="Mask the later positions at the node that it names, or pad a convolution on the left "
    "only. If the model is meant to look ahead, accept it with `--ignore future-leak`.",
    is_property=True,
)
STATE_MISMATCH = Code(
    "state-mismatch",
    "In a real run, a sequence gives another result in pieces, with the state fed back.",
    Severity.WARNING,
    reason="Generation or streaming then goes wrong after the first step. It is an error if "
    "`--state` names the state.",
    fix="At the node that it names, look for positions or a mask that ignore the length of the "
    "cache, or a state that is cut in the wrong place. If the wrong output was fed back, name "
    "the right one with `--state OUT=IN`.",
    is_property=True,
)
