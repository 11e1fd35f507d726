PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo docs lint test test-oldest test-torch

demo: .venv/test
	$(BIN)/shapeir check models/unet.onnxtxt
	$(BIN)/shapeir check models/transformer_block_wrong_heads.onnxtxt; test $$? -eq 1

test: .venv/test
	$(BIN)/pytest -q -n auto

# `make test` skips these unless torch is installed.
test-torch: .venv/test .venv/torch
	SHAPEIR_TORCH=1 $(BIN)/pytest -q tests/commands/verify/pytorch

# The tests that lean most on onnx, numpy, networkx, rich, jinja2, msgspec and onnxruntime.
OLDEST_TESTS := tests/test_oldest.py tests/test_testing.py tests/files tests/tensor tests/graph \
	tests/inference/test_fallback.py tests/inference/test_sweep.py tests/findings \
	tests/cli/test_check.py tests/cli/test_infer.py tests/reports tests/commands/diff/test_comparison.py \
	tests/session/test_config.py tests/commands/diff/test_saved.py \
	tests/commands/verify tests/passes/targets/test_providers.py tests/passes/targets/test_selection.py

test-oldest: .venv-oldest/test
	.venv-oldest/bin/pytest -q -n auto $(OLDEST_TESTS) \
		--ignore tests/commands/verify/pytorch/test_module.py

lint: .venv/test .venv/lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks

docs: .venv/test
	$(BIN)/python scripts/generate_docs.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv-oldest/test: pyproject.toml tests/oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --constraint tests/oldest.txt --editable '.[test]'
	touch $@

# Its one dependency beside numpy is openvino-telemetry, which must stay out.
.venv/openvino: | .venv/test
	$(BIN)/python -m pip install --quiet --no-deps openvino==2026.5.1
	touch $@

# One stamp for each extra of pyproject.toml.
.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
