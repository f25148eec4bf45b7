"""The fused engine: exact expectations and gradients on CPU and CUDA. See docs/engine.md for the tour."""
