"""Checking models that feed one another, and a model that feeds its own next step."""
