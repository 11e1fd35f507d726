"""Warns of sizes and modes that an export froze."""

from dataclasses import dataclass

from shapeir.plugin import Code, Context, Pass, Severity, suspicions

TRACED_SIZE = Code(
    "traced-size",
    "A constant looks like a size of the example input, on an axis that is dynamic.",
    Severity.WARNING,
    reason="Tracing turns a Python number into a constant: an index, the end of a slice, the "
    "kernel of a pool, a size beside a -1, or the number of steps of a loop. Other sizes still "
    "run, but part of the axis is ignored or regrouped. A graph cannot show intent, so this is a "
    "suspicion. It is not reported for the first position alone, for positions counted from the "
    "end, or if another node uses the rest of the axis. Nor is it for the first five positions "
    "after attention, which may be summary tokens, for a pool that is padded or feeds more spatial "
    "layers, or for a split into frames.",
    example="g (float[batch,seq,4] x) => (float[batch,4] y) <int64 last = {11}> "
    "{ y = Gather<axis=1>(x, last) }",
    fix="Compare the model with its source at the size that the message calls wrong. If they "
    "differ, take the size from the tensor's shape, without `int()` or `len()`, and export again. "
    "If they agree, ignore the finding.",
)

MASK_IGNORES_CACHE = Code(
    "mask-ignores-cache",
    "The diagonal of a causal mask does not move with the length of the cache.",
    Severity.WARNING,
    reason="With a cache, query `i` is at position `past + i`. A mask that starts at key 0 is "
    "right in the first step. In later steps it hides the newest keys. It is not reported if the "
    "model also has a causal mask that moves, or if its positions come from the data.",
    example="g (float[N,T,T] new, float[N,T,P] past) => (float[N,T,?] y) "
    "{ scores = Concat<axis=2>(past, new) y = Trilu<upper=0>(scores) }",
    fix="Add the length of the cache to the diagonal, or to the positions of the queries. "
    "`is_causal` does that only for a cache that the operator gets as its past.",
)

SOFTMAX_FLATTENS = Code(
    "softmax-flattens",
    "Before opset 13, Softmax works on its axis and all later axes together.",
    Severity.WARNING,
    reason="Frameworks, and ONNX from opset 13, use the one axis. With `axis=1` on an image, the "
    "whole image sums to 1, and not the classes of each pixel. LogSoftmax and Hardmax do the same.",
    example='<ir_version: 8, opset_import: ["" : 11]> '
    "g (float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Softmax<axis=1>(x) }",
    fix="Export with opset 13 or later, or transpose the axis to the end and back.",
)

TRAINING_MODE = Code(
    "training-mode",
    "A Dropout or a BatchNormalization is in training mode.",
    Severity.WARNING,
    reason="Dropout then sets random elements to 0, and BatchNormalization uses the statistics of "
    "the batch at hand. The model runs, and is less accurate.",
    example="g (float[N,4] x) => (float[N,4] y) <float ratio = {0.5}, bool train = {1}> "
    "{ y = Dropout(x, ratio, train) }",
    fix="Call `model.eval()` before the export, and pass `training=self.training` to a functional "
    "dropout. If the noise is meant, as in Monte Carlo dropout, ignore the finding.",
)

_CODES = {
    "size": TRACED_SIZE,
    "mask": MASK_IGNORES_CACHE,
    "softmax": SOFTMAX_FLATTENS,
    "training": TRAINING_MODE,
}


@dataclass(frozen=True)
class Tracing(Pass[None]):
    """Finds sizes of the example input, and training modes, that an export froze."""

    def run(self, context: Context) -> None:
        for found in context.analyses.get(suspicions):
            related = (node.key for node in found.related)
            context.add(
                _CODES[found.kind].at(
                    found.node.key,
                    found.message,
                    related=related,
                    culprits=found.culprits,
                    help=found.help,
                    marks=found.path,
                )
            )
