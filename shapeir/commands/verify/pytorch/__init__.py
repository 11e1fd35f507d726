"""A PyTorch module as the reference. Its other modules import torch, so import them late."""

import sys


def is_module(reference: object) -> bool:
    """Nothing is a module unless its owner has imported torch already."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(reference, torch.nn.Module)
