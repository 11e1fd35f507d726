"""Core ML, NNAPI and QNN, with the conditions that are too involved for a data file."""
