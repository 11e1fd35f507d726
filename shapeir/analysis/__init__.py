"""Analyses: functions from a graph and sizes to immutable results, which `manager` caches."""
