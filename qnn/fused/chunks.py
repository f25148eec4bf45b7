"""Torch code over many rows or sets of weights, in memory that does not grow with their number."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .plan import KEPT_BYTES


def in_chunks(
    function: Callable[..., Tensor], items: Tensor, *shared: Tensor, each: int, limit: int, axis: int = 1
) -> Tensor:
    """`function(items, *shared)`, on `limit` bytes' worth of items at a time. Results are joined along `axis`."""
    chunks = items.split(max(1, limit // each))
    if len(chunks) == 1:
        return function(items, *shared)
    tracked = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (items, *shared))
    if tracked and len(items) * each > KEPT_BYTES:
        parts = [checkpoint(function, chunk, *shared, use_reentrant=False) for chunk in chunks]
        return torch.cat(cast(list[Tensor], parts), axis)
    return torch.cat([function(chunk, *shared) for chunk in chunks], axis)
