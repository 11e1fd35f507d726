"""What a model promises its callers, and what a new release of it breaks."""
