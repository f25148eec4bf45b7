"""Imported by each worker of an embedded Ray as it starts."""

import gc

from .settings import GC_THRESHOLD

gc.set_threshold(GC_THRESHOLD)
