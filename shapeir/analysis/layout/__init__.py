"""The layout of each tensor, as a user asks for it or as an engine would choose it."""
