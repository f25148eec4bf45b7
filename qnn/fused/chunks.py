"""Torch code over rows, in memory that does not grow with their number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


@dataclass(frozen=True)
class Chunker:
    chunk_bytes: int
    kept_bytes: int
    """Intermediate results wait for the backward pass up to this size. Past it, each chunk is computed again."""

    def __call__(self, function: Callable[..., Tensor], x: Tensor, row_bytes: int, *shared: Tensor) -> Tensor:
        """`function(x, *shared)`, which gives (sets, rows, outputs), a few rows of `x` at a time."""
        chunks = x.split(max(1, self.chunk_bytes // row_bytes))
        if len(chunks) == 1:
            return function(x, *shared)
        if len(x) * row_bytes > self.kept_bytes and torch.is_grad_enabled() and any(t.requires_grad for t in shared):
            parts = [checkpoint(function, chunk, *shared, use_reentrant=False) for chunk in chunks]
            return torch.cat(cast(list[Tensor], parts), 1)
        return torch.cat([function(chunk, *shared) for chunk in chunks], 1)
