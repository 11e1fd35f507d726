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
        from shapeir.triton.checking import config_faults
        from shapeir.triton.reading import read_config

        if self.path is None:
            raise OptionError("the pass triton-config needs a file: add --triton config.pbtxt")
        for finding in config_faults(read_config(self.path), context.analyses):
            context.add(finding)
