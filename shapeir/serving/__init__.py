"""What a server needs to know about a model."""
