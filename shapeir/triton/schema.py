"""The fields that a `config.pbtxt` may have, and a message that holds their values.

A dict is a message, a tuple is an enum that counts from 0, and a list is a repeated field.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from shapeir.tensor import DType

Schema: TypeAlias = Mapping[str, "Kind"]
Kind: TypeAlias = "str | tuple[str, ...] | Schema | list[Any]"

SCHEMA_DATE = "April 2026"

DATA_TYPES = {
    DType.BOOL: "TYPE_BOOL",
    DType.UINT8: "TYPE_UINT8",
    DType.UINT16: "TYPE_UINT16",
    DType.UINT32: "TYPE_UINT32",
    DType.UINT64: "TYPE_UINT64",
    DType.INT8: "TYPE_INT8",
    DType.INT16: "TYPE_INT16",
    DType.INT32: "TYPE_INT32",
    DType.INT64: "TYPE_INT64",
    DType.FLOAT16: "TYPE_FP16",
    DType.FLOAT: "TYPE_FP32",
    DType.DOUBLE: "TYPE_FP64",
    DType.STRING: "TYPE_STRING",
    DType.BFLOAT16: "TYPE_BF16",
}
NO_TYPE = "TYPE_INVALID"

ONE_OF = (
    {"dynamic_batching", "sequence_batching", "ensemble_scheduling"},
    {"latest", "all", "specific"},
    {"direct", "oldest"},
    {"zero_data", "random_data", "input_data_file", "data_file"},
)
"""The fields that exclude each other in one message."""


def _map(key: Kind, value: Kind) -> Kind:
    return [{"key": key, "value": value}]


_TYPE = (NO_TYPE, *DATA_TYPES.values())
_STRINGS = _map("string", "string")
_PLUGINS: Kind = [{"name": "string", "parameters": _STRINGS}]
_SHAPES = _map("string", {"dim": ["int64"]})
_DATA: Schema = {"data_type": _TYPE, "dims": ["int64"]}
_TENSOR: Schema = {
    "name": "string",
    **_DATA,
    "reshape": {"shape": ["int64"]},
    "is_shape_tensor": "bool",
    "is_non_linear_format_io": "bool",
}
_INPUT: Schema = {
    **_TENSOR,
    "format": ("FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"),
    "allow_ragged_batch": "bool",
    "optional": "bool",
}
_TARGETS: Schema = {"target_name": ["string"], "source_input": ["string"]}
_BATCH_INPUT_KINDS = (
    "BATCH_ELEMENT_COUNT",
    "BATCH_ACCUMULATED_ELEMENT_COUNT",
    "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO",
    "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE",
    "BATCH_ITEM_SHAPE",
    "BATCH_ITEM_SHAPE_FLATTEN",
)
_CUDA_GRAPH: Schema = {"batch_size": "int32", "input": _SHAPES}
_OPTIMIZATION: Schema = {
    "graph": {"level": "int32"},
    "priority": ("PRIORITY_DEFAULT", "PRIORITY_MAX", "PRIORITY_MIN"),
    "cuda": {
        "graphs": "bool",
        "busy_wait_events": "bool",
        "graph_spec": [{**_CUDA_GRAPH, "graph_lower_bound": _CUDA_GRAPH}],
        "output_copy_stream": "bool",
    },
    "execution_accelerators": {
        "gpu_execution_accelerator": _PLUGINS,
        "cpu_execution_accelerator": _PLUGINS,
    },
    "input_pinned_memory": {"enable": "bool"},
    "output_pinned_memory": {"enable": "bool"},
    "gather_kernel_buffer_threshold": "uint32",
    "eager_batching": "bool",
}
_BATCHER: Schema = {
    "preferred_batch_size": ["int32"],
    "max_queue_delay_microseconds": "uint64",
    "preserve_ordering": "bool",
}
_QUEUE: Schema = {
    "timeout_action": ("REJECT", "DELAY"),
    "default_timeout_microseconds": "uint64",
    "allow_timeout_override": "bool",
    "max_queue_size": "uint32",
}
_CONTROL: Schema = {
    "kind": tuple(f"CONTROL_SEQUENCE_{name}" for name in ("START", "READY", "END", "CORRID")),
    "int32_false_true": ["int32"],
    "fp32_false_true": ["float"],
    "bool_false_true": ["bool"],
    "data_type": _TYPE,
}
_STATE: Schema = {
    "input_name": "string",
    "output_name": "string",
    **_DATA,
    "initial_state": [{"name": "string", **_DATA, "zero_data": "bool", "data_file": "string"}],
    "use_same_buffer_for_input_output": "bool",
    "use_growable_memory": "bool",
}
_STEP: Schema = {
    "model_name": "string",
    "model_version": "int64",
    "model_namespace": "string",
    "input_map": _STRINGS,
    "output_map": _STRINGS,
}
_INSTANCE_GROUP: Schema = {
    "name": "string",
    "kind": ("KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL"),
    "count": "int32",
    "rate_limiter": {
        "resources": [{"name": "string", "global": "bool", "count": "uint32"}],
        "priority": "uint32",
    },
    "gpus": ["int32"],
    "secondary_devices": [{"kind": ("KIND_NVDLA",), "device_id": "int64"}],
    "profile": ["string"],
    "passive": "bool",
    "host_policy": "string",
}
_WARMUP: Schema = {
    "name": "string",
    "batch_size": "uint32",
    "inputs": _map(
        "string", {**_DATA, "zero_data": "bool", "random_data": "bool", "input_data_file": "string"}
    ),
    "count": "uint32",
}
_METRIC: Schema = {
    "metric_identifier": {"family": "string"},
    "histogram_options": {"buckets": ["double"]},
}
CONFIG: Schema = {
    "name": "string",
    "platform": "string",
    "backend": "string",
    "runtime": "string",
    "version_policy": {
        "latest": {"num_versions": "uint32"},
        "all": {},
        "specific": {"versions": ["int64"]},
    },
    "max_batch_size": "int32",
    "input": [_INPUT],
    "output": [{**_TENSOR, "label_filename": "string"}],
    "batch_input": [{**_TARGETS, "kind": _BATCH_INPUT_KINDS, "data_type": _TYPE}],
    "batch_output": [{**_TARGETS, "kind": ("BATCH_SCATTER_WITH_INPUT_SHAPE",)}],
    "optimization": _OPTIMIZATION,
    "dynamic_batching": {
        **_BATCHER,
        "priority_levels": "uint64",
        "default_priority_level": "uint64",
        "default_queue_policy": _QUEUE,
        "priority_queue_policy": _map("uint64", _QUEUE),
    },
    "sequence_batching": {
        "direct": {"max_queue_delay_microseconds": "uint64", "minimum_slot_utilization": "float"},
        "oldest": {**_BATCHER, "max_candidate_sequences": "int32"},
        "max_sequence_idle_microseconds": "uint64",
        "control_input": [{"name": "string", "control": [_CONTROL]}],
        "state": [_STATE],
        "iterative_sequence": "bool",
    },
    "ensemble_scheduling": {"step": [_STEP], "max_inflight_requests": "uint32"},
    "instance_group": [_INSTANCE_GROUP],
    "default_model_filename": "string",
    "cc_model_filenames": _STRINGS,
    "metric_tags": _STRINGS,
    "parameters": _map("string", {"string_value": "string"}),
    "model_warmup": [_WARMUP],
    "model_operations": {"op_library_filename": ["string"]},
    "model_transaction_policy": {"decoupled": "bool"},
    "model_repository_agents": {"agents": _PLUGINS},
    "response_cache": {"enable": "bool"},
    "model_metrics": {"metric_control": [_METRIC]},
}


@dataclass(frozen=True)
class Message:
    """Its fields are its attributes. One that is left out has protobuf's default."""

    schema: Schema
    given: dict[str, Any] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self.schema:
            raise AttributeError(name)
        return self.given[name] if name in self.given else default_of(self.schema[name])

    def mapping(self, name: str) -> dict[Any, Any]:
        """Return a field of keys and values. Of two entries with one key, the last counts."""
        return {entry.key: entry.value for entry in getattr(self, name)}


def default_of(kind: Kind) -> object:
    if isinstance(kind, str):
        return "" if kind == "string" else 0
    if isinstance(kind, Mapping):
        return Message(kind)
    return kind[0] if isinstance(kind, tuple) else []


def places_of(name: str, schema: Schema = CONFIG, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the path of each message that has a field of this name. The top level's is empty."""
    if name in schema:
        yield ".".join(path)
    for inner, kind in schema.items():
        single = kind[0] if isinstance(kind, list) else kind
        if isinstance(single, Mapping):
            yield from places_of(name, single, (*path, inner))
