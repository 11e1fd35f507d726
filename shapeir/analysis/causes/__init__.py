"""Tracing a fault back to the nodes that caused it."""
