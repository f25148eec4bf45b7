"""Where torch runs."""

import torch

from .errors import InputError


def choose_device(device: str) -> str:
    """A GPU that was asked for is never replaced by the CPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device={device!r}: use one of 'auto', 'cpu', 'cuda'")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device='cuda': torch sees no GPU here; install a CUDA build of torch, or use device='cpu'")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
