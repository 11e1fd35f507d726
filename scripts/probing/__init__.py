"""Asks a runtime about models of one node, and writes its answers as a target's data."""
