PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo docs lint test

demo: .venv/test
	$(BIN)/shapeir check models/unet.onnxtxt
	$(BIN)/shapeir check models/transformer_block_wrong_heads.onnxtxt; test $$? -eq 1

test: .venv/test
	$(BIN)/pytest -q -n auto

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

# One stamp for each extra of pyproject.toml.
.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
