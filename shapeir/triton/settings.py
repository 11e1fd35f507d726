"""What Triton refuses in a config, whatever the model is."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from shapeir.findings import Finding
from shapeir.findings.triton import TRITON_DOUBT, TRITON_LOAD
from shapeir.triton.config import Config, refusal
from shapeir.triton.parsing import UnknownField
from shapeir.triton.repository import MODEL_FILE
from shapeir.triton.schema import SCHEMA_DATE, Message, places_of
from shapeir.wording import listed, suggestion

BACKEND, PLATFORM = "onnxruntime", "onnxruntime_onnx"
_MOST_UNKNOWN = 100
_INTEGER = (r"\s*[+-]?\d.*", "an integer")  # the backend ignores what follows the digits
_SWITCH = (r"true|false|on|off|1|0", "true or false")
_PARAMETERS = {
    "execution_mode": (r"\s*(\+?0*[01]|-0+)(\D.*)?", "0 or 1"),
    "intra_op_thread_count": _INTEGER,
    "inter_op_thread_count": _INTEGER,
    "enable_mem_arena": _SWITCH,
    "enable_mem_pattern": _SWITCH,
}
_PRECISIONS = ("FP32", "FP16", "BF16", "INT8")
_AMD = "migraphx"  # the accelerator of the servers that are built for ROCm


def text_faults(config: Config) -> Iterator[Finding]:
    """Yield what stops Triton's parser, though the rest of the config could be read."""
    if config.has_bom:
        fault = "starts with a byte order mark, which Triton cannot parse"
        yield refusal("the config", fault, "save it as UTF-8 without a BOM")
    yield from map(_unknown_field, config.unknown[:_MOST_UNKNOWN])


def _unknown_field(field: UnknownField) -> Finding:
    name, where = field.name, f" in {field.place}" if field.place else ""
    close = [
        *get_close_matches(name.lower(), field.known, n=1, cutoff=0.7),
        *(known for known in field.known if known.startswith(f"{name}_")),
    ]
    if close:
        advice = f"did you mean '{close[0]}'?"
    elif places := [place or "the top level" for place in places_of(name)]:
        advice = f"it is a field of {listed(places, most=4)}"
    else:
        advice = suggestion(name, field.known)
    message = f"line {field.line} of the config has the unknown field '{name}'{where}"
    cause = f"Triton's schema of {SCHEMA_DATE} has no such field there; a later server's may"
    finding = TRITON_LOAD.at(None, message, cause=cause, help=advice, facts={"field": name})
    released = TRITON_DOUBT.at(None, message, facts={"field": name})
    return replace(finding, stands_for=(released,))


def engine_fault(top: Message) -> Finding | None:
    """Return why the config does not select the onnxruntime backend."""
    advice = f'write `backend: "{BACKEND}"`, or `platform: "{PLATFORM}"`'
    if others := {top.backend, top.platform} - {"", BACKEND, PLATFORM}:
        message = f"the config is for '{min(others)}', not for onnxruntime"
        return TRITON_LOAD.at(None, message, help=advice, facts={"backend": min(others)})
    if top.backend == PLATFORM:
        return refusal("backend", f"is '{PLATFORM}', which is the name of the platform", advice)
    if top.platform == BACKEND:
        return refusal("platform", f"is '{BACKEND}', which is the name of the backend", advice)
    if not (top.backend or top.platform) and top.default_model_filename not in ("", MODEL_FILE):
        return refusal("backend", f"is missing, and Triton infers it only for {MODEL_FILE}", advice)
    return None


def setting_faults(top: Message) -> Iterator[Finding]:
    """Yield the faults of the config as it is written: Triton checks before it completes one."""
    if top.runtime and not re.search(r"\.(so|dll)\b", top.runtime):
        yield refusal("runtime", f"is '{top.runtime}', which is no library", "leave it out")
    if "ensemble_scheduling" in top:
        yield refusal("ensemble_scheduling", 'needs `platform: "ensemble"`, and no backend')
    policy = top.version_policy
    selects = "latest" in policy or "specific" in policy
    if selects and not (policy.latest.num_versions or policy.specific.versions):
        yield refusal("version_policy", "selects no version")
    if top.response_cache.enable and "sequence_batching" in top:
        yield refusal("response_cache", "cannot be used with sequence_batching")
    elif top.response_cache.enable and top.model_transaction_policy.decoupled:
        yield refusal("response_cache", "cannot be used with a decoupled model")
    for metric in top.model_metrics.metric_control:
        if not (metric.metric_identifier.family and metric.histogram_options.buckets):
            yield refusal("metric_control", "needs both a family and the buckets of its histogram")
    yield from _preferred_sizes(top)
    yield from _priorities(top.dynamic_batching)
    yield from _batch_tensors(top)
    yield from _tensor_options(top)
    yield from _instance_groups(top)
    yield from _accelerators(top)
    yield from _parameters(top)


def _preferred_sizes(top: Message) -> Iterator[Finding]:
    most = top.max_batch_size
    sizes = top.dynamic_batching.preferred_batch_size
    for size in sizes or top.sequence_batching.oldest.preferred_batch_size:
        if not 1 <= size <= most:
            fault = "is below 1" if size < 1 else f"is above the max_batch_size of {most}"
            yield refusal(f"preferred_batch_size {size}", fault)


def _priorities(batching: Message) -> Iterator[Finding]:
    levels, policies = batching.priority_levels, batching.mapping("priority_queue_policy")
    used = [("default_priority_level", batching.default_priority_level)]
    used += [("priority_queue_policy", level) for level in policies]
    for setting, level in used:
        if levels and not 1 <= level <= levels:
            yield refusal(setting, f"names level {level}, and priority_levels allows 1 to {levels}")
    if not batching.preserve_ordering:
        return
    if levels > 1:
        yield refusal("preserve_ordering", f"allows one priority level, not {levels}")
    if any(
        policy.default_timeout_microseconds and policy.timeout_action == "DELAY"
        for policy in (batching.default_queue_policy, *policies.values())
    ):
        yield refusal("timeout_action", "cannot be DELAY with preserve_ordering")


def _batch_tensors(top: Message) -> Iterator[Finding]:
    inputs, outputs = [item.name for item in top.input], [item.name for item in top.output]
    for role in ("batch_input", "batch_output"):
        for item in getattr(top, role):
            setting = f"{role} '{', '.join(item.target_name)}'"
            if len(item.source_input) != 1:
                yield refusal(setting, f"needs one source_input, not {len(item.source_input)}")
            # Triton completes the inputs only if there is no batch input either.
            elif (inputs or top.batch_input) and (source := item.source_input[0]) not in inputs:
                fault = f"has the source_input '{source}', which is no input of the config"
                yield refusal(setting, fault, suggestion(source, inputs))
            if role == "batch_input":
                if item.data_type not in ("TYPE_INT32", "TYPE_FP32"):
                    yield refusal(setting, "needs the data_type TYPE_INT32 or TYPE_FP32")
                continue
            for name, count in Counter(item.target_name).items():
                if count > 1:
                    yield refusal(setting, f"names '{name}' more than once")
                elif outputs and name not in outputs:
                    fault = f"names '{name}', which is no output of the config"
                    yield refusal(setting, fault, suggestion(name, outputs))


def _tensor_options(top: Message) -> Iterator[Finding]:
    for role in ("input", "output"):
        for item in getattr(top, role):
            for option in ("is_shape_tensor", "is_non_linear_format_io"):
                if getattr(item, option):
                    yield refusal(f"{option} of {role} '{item.name}'", "is only for TensorRT")
    for item in top.input:
        if item.format in ("FORMAT_NCHW", "FORMAT_NHWC") and len(item.dims) != 3:
            fault = f"is {item.format}, which needs 3 dims, not {len(item.dims)}"
            yield refusal(f"format of input '{item.name}'", fault)
        if item.optional and item.allow_ragged_batch:
            yield refusal(f"input '{item.name}'", "cannot be both optional and ragged")


def _instance_groups(top: Message) -> Iterator[Finding]:
    for number, group in enumerate(top.instance_group, 1):
        setting = f"instance_group {number}"
        if group.gpus and group.kind in ("KIND_CPU", "KIND_MODEL"):
            yield refusal(setting, f"is of {group.kind}, so it cannot list gpus")
        elif min(group.gpus, default=0) < 0:
            yield refusal(setting, f"lists GPU {min(group.gpus)}, and GPUs count from 0")
        if group.profile:
            yield refusal(f"profile of {setting}", "is only for TensorRT")


def _accelerators(top: Message) -> Iterator[Finding]:
    accelerators = top.optimization.execution_accelerators
    for item in accelerators.cpu_execution_accelerator:
        if item.name != "openvino":
            yield refusal(f"cpu_execution_accelerator '{item.name}'", "is unknown", "use openvino")
    kinds = {group.kind for group in top.instance_group} or {"KIND_AUTO"}
    for fault in _gpu_accelerators(accelerators):
        if "KIND_GPU" in kinds:
            yield fault
        elif "KIND_AUTO" in kinds:
            message = f"{fault.message}, so the model loads only on a server without a GPU"
            yield TRITON_DOUBT.at(None, message, help=fault.help, facts=dict(fault.facts))


def _gpu_accelerators(accelerators: Message) -> Iterator[Finding]:
    names = ("tensorrt", "cuda")
    for item in accelerators.gpu_execution_accelerator:
        mode = item.mapping("parameters").get("precision_mode", "FP32")
        if item.name not in (*names, _AMD):
            setting = f"gpu_execution_accelerator '{item.name}'"
            yield refusal(setting, "is unknown", suggestion(item.name.lower(), names))
        elif item.name == "tensorrt" and mode not in _PRECISIONS:
            advice = suggestion(mode.upper(), _PRECISIONS)
            yield refusal(f"precision_mode '{mode}'", "is unknown", advice)


def _parameters(top: Message) -> Iterator[Finding]:
    for key, value in top.mapping("parameters").items():
        pattern, wanted = _PARAMETERS.get(key, (".*", ""))
        if not re.fullmatch(pattern, value.string_value.lower(), re.DOTALL):
            yield refusal(f"parameter '{key}'", f"must be {wanted}, not '{value.string_value}'")
        if key == "TRITON_BATCH_STRATEGY_PATH" and "sequence_batching" in top:
            yield refusal(f"parameter '{key}'", "cannot be used with sequence_batching")
