"""Says whether a model deploys. A target's code and data are loaded only when it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from shapeir.plugin import Context, Graph, Pass, Target
from shapeir_passes.targets.versions import TENSORRT_VERSIONS


@dataclass(frozen=True)
class TargetSupport(Pass[frozenset[str]]):
    """Checks the model against each target that was asked for."""

    targets: tuple[str, ...] = ()

    def applies(self, graph: Graph) -> bool:
        return bool(self.targets)

    def run(self, context: Context) -> frozenset[str]:
        """Return the names of the targets that were checked."""
        from shapeir_passes.targets.selection import select

        chosen = select(self.targets, context.registry.find(Target))
        for target, versions in chosen.items():
            target.run(context, versions)
        return frozenset(target.name for target in chosen)


def _late(module: str) -> Callable[[Context, Sequence[str]], None]:
    return lambda *given: import_module(f"{__name__}.{module}").check(*given)


class _Releases:
    """The releases of onnxruntime that its data file covers."""

    def __iter__(self) -> Iterator[str]:
        from shapeir_passes.targets.catalogue import catalogue

        return (release.name for release in catalogue().releases)


ONNXRUNTIME = Target(
    "onnxruntime", "Whether a session opens on the CPU.", _late("runtime"), _Releases()
)
TENSORRT = Target(
    "tensorrt",
    "Whether its ONNX parser takes the operators, types and sizes.",
    _late("tensorrt"),
    TENSORRT_VERSIONS,
)
CUDA = Target(
    "cuda",
    "What onnxruntime's CUDA provider leaves to the CPU, by its documents. It was never run.",
    _late("cuda"),
)
OPENVINO = Target(
    "openvino",
    "Whether it compiles on the CPU plugin, and what that computes differently.",
    _late("openvino"),
    ("2026.5",),
)
WEBGPU = Target("webgpu", "What onnxruntime's WebGPU providers leave to the CPU.", _late("webgpu"))
COREML = Target(
    "coreml", "What onnxruntime's Core ML provider leaves to the CPU.", _late("mobile.coreml")
)
QNN = Target("qnn", "What onnxruntime's Qualcomm provider leaves to the CPU.", _late("mobile.qnn"))
NNAPI = Target(
    "nnapi", "What onnxruntime's Android provider leaves to the CPU.", _late("mobile.nnapi")
)
