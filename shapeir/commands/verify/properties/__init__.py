"""Properties that every sound model has, each tested by two runs of the model itself."""
