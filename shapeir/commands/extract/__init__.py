"""Pieces of a model: `extract`, and the reproducers of `check` and `verify`."""
