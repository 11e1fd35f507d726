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
    "depend on data, as indices do. If no run is left, this is an error and the command exits with "
    "2. It is also reported if only the reference fails.",
    fix="Bound the dims with `--dim`, or give real inputs with `--inputs FILE.npz`.",
    unchecked=True,
)
NOT_FINITE = Code(
    "not-finite",
    "In a real run, a node gives NaN or inf from finite inputs.",
    reason="It is an error if the NaN or inf reaches an output, and a warning if later nodes turn "
    "it into ordinary numbers. A mask of -inf, or a NaN that the model replaces, is no fault. It "
    "is an info if only the second set of generated inputs or an edge value leads to it, as with "
    "the square root of a negative input.",
    fix="Guard the node with an epsilon or a Clip, or keep it in float32. If the generated inputs "
    "are the cause, give real ones with `--inputs FILE.npz`.",
)
OUTPUTS_DIFFER = Code(
    "outputs-differ",
    "The model's outputs are not those of its reference.",
    reason="The reference is what `--against` names, or with `--runtime` the model on the CPU. An "
    "export that was traced often agrees with it only at the sizes of the example. As a warning, "
    "it says that onnxruntime's default optimisation changes the outputs. The node is the one at "
    "which the error starts and then lasts to the output. If the reference is fused there, up to "
    "six nodes are named, the likeliest first. If the error has no single start, as with rounding, "
    "they are the nodes where it grows most. A fault that is no larger than the rounding of a "
    "converted model may be put at a later node that amplifies it. It is also reported if the "
    "reference runs and the model fails.",
    fix="If the difference is only rounding, allow it with `--min-cosine`, `--rtol` or `--atol`. "
    "Else start at the node that it names. If only some sizes differ, look there for a constant "
    "that should have been computed from a shape.",
)
NEEDS_FLOAT32 = Code(
    "needs-float32",
    "In a real run, a tensor has values that float16 cannot hold.",
    Severity.WARNING,
    reason="Its largest magnitude is over 65504, or so small that all its values become 0. Only "
    "`verify --precision float16` looks for this. It sees only the values of its runs, so give it "
    "real inputs. A node without a name cannot be put on the list.",
    fix="Convert with `shapeir fix --float16`, or give another converter the `node_block_list` "
    "that `verify` prints.",
)
PADDING_LEAK = Code(
    "padding-leak",
    "In a real run, the padding of a row changes its result.",
    Severity.WARNING,
    reason="A request then gives a result that depends on the longest other request in its batch. "
    "It is an error if `--mask` names the mask. Some models leak by design, through a convolution "
    "over the padding or dynamic quantisation. A model with a static length is tested only with "
    "other values in its padding. A causal model is also padded on the left, as for batched "
    "generation. If it takes no position ids, a break there is an info, because a model that "
    "counts positions itself cannot pass. An output that is pooled by token id, as in CLIP, is "
    "left out if other ids in the padding change it.",
    fix="Apply the mask at the node that it names. If the leak is by design, run one row at a "
    "time or batch rows of one length, and accept it with `--ignore padding-leak`.",
    is_property=True,
)
FUTURE_LEAK = Code(
    "future-leak",
    "In a real run, a position of a causal model changes when later ones do.",
    Severity.WARNING,
    reason="The model then gives other results token by token than on a whole sequence. It is an "
    "error if `--causal` names the dim. A causal mask is known by its values, so a window is not "
    "taken for one.",
    fix="Mask the later positions at the node that it names, or pad a convolution on the left "
    "only. If the model is meant to look ahead, accept it with `--ignore future-leak`.",
    is_property=True,
)
STATE_MISMATCH = Code(
    "state-mismatch",
    "In a real run, a sequence gives another result in pieces, with the state fed back.",
    Severity.WARNING,
    reason="Generation or streaming then goes wrong after the first step. It is an error if "
    "`--state` names the state. The pieces have unequal lengths. Caches start empty and other "
    "states at zero, and masks and positions continue. The state is not tested if the model takes "
    "one step or a static chunk, pools each chunk, or looks ahead, as a bidirectional LSTM does.",
    fix="At the node that it names, look for positions or a mask that ignore the length of the "
    "cache, or a state that is cut in the wrong place. If the wrong output was fed back, name "
    "the right one with `--state OUT=IN`.",
    is_property=True,
)
