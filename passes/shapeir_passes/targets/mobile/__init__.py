"""The conditions of Core ML, NNAPI and QNN that are too involved for a data file."""
