"""The `config.pbtxt` of Triton's onnxruntime backend: writing one, and checking one."""

from dataclasses import dataclass

from shapeir.errors import OptionError
from shapeir.pipeline import Context, Pass


@dataclass(frozen=True)
class TritonConfig(Pass[None]):
    """Finds where a Triton config and the model disagree."""

    path: str | None = None

    by_default = False

    def run(self, context: Context) -> None:
        from shapeir.triton.reading import read_config
        from shapeir.triton.requests import disagreements
        from shapeir.triton.signature import ReportedSignature

        if self.path is None:
            raise OptionError("the pass triton-config needs a file: add --triton config.pbtxt")
        config, signature = read_config(self.path), ReportedSignature.of(context.inference)
        for finding in disagreements(config, signature, context.analyses):
            context.add(finding)
