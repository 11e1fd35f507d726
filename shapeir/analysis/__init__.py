"""Analyses: functions from a graph and sizes to results that never change."""
