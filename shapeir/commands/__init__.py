"""The work of each command that does more than check one model."""
