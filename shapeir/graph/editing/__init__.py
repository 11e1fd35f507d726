"""Changing a graph. Every rewrite and repair goes through the `Editor`."""

from shapeir.graph.editing.editor import Editor

__all__ = ["Editor"]
