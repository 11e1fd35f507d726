"""The process in which onnxruntime runs. It is a script, and imports nothing of shapeir.

Requests and answers are pickles on its own pipes. An answer is a result and an error message.
"""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the runtime prints must not mix with the answers
    requests, session = os.fdopen(0, "rb"), None
    answer: tuple[list[int], str | None]
    while requests.peek(1):
        request, *arguments = pickle.load(requests)
        try:
            if request == "load":
                session = None  # frees the weights of the one before
                session = load(*arguments)
                answer = ([], None)
            else:
                answer = (run(session, *arguments), None)
        except Exception as error:
            answer = ([], str(error) or type(error).__name__)
        pickle.dump(answer, answers)
        answers.flush()


def load(path: str, data_folder: str) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED  # Shape first, which frees memory
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", data_folder
    )
    return ort.InferenceSession(Path(path).read_bytes(), options, ["CPUExecutionProvider"])


def run(session: Any, output: str, feeds: dict[str, Any], dtypes: dict[str, int]) -> list[int]:
    """Return one output. `dtypes` names the feeds whose type numpy itself does not have."""
    for name, dtype in dtypes.items():
        bits = feeds[name].view(np.dtype(f"u{feeds[name].itemsize}"))
        feeds[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, dtype)
    trace: list[int] = session.run([output], feeds)[0].tolist()
    return trace


if __name__ == "__main__":
    main()
