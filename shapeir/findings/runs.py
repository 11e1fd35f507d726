"""Codes for a run in onnxruntime that disagrees with what was inferred."""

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
    "onnxruntime refuses the model, or fails or crashes at a size that the contract accepts.",
    reason="Either the contract misses a requirement, the runtime lacks a kernel, or the model "
    "needs contents in its inputs that the made-up ones do not have.",
    fix="Give real inputs with `--inputs FILE.npz`. If it fails with those too, read the "
    "runtime's message.",
)
NOT_VERIFIED = Code(
    "not-verified",
    "A size was not run, or its run settles nothing.",
    Severity.WARNING,
    reason="The run would take too much memory or time, or it failed at a node whose needs rest "
    "on data, as indices do. If no run is left, this is an error and the command exits "
    "with 2.",
    fix="Bound the dims with `--dim`, or give real inputs with `--inputs FILE.npz`.",
    unchecked=True,
)
