"""The `cluster` section of an experiment."""

import os
from typing import Literal

from pydantic import Field

from ..core.settings import Section

GC_THRESHOLD = 50_000
"""At Python's own threshold of 700, a third of the time that torch and Ray take to import goes to the collector."""


class ClusterSettings(Section):
    """How much of a Ray cluster a run takes."""

    use_gpus: Literal["auto", "always", "never"] = "auto"
    """`auto` uses GPUs where the cluster has them now; `always` waits for one and fails without."""
    gpu_memory_gb: float | None = Field(default=None, gt=0, le=4096)
    """Memory of one GPU, for sharing it among trials. Unset: the smallest that the preflight finds, else 16."""
    cpus_per_trial: int = Field(default=1, ge=1, le=1024)
    """CPUs, and so threads, that each trial holds."""
    max_share: float = Field(default=0.5, gt=0, le=1)
    """Share of a joined cluster that a run may take. An embedded Ray is used whole."""
    max_concurrent: int | None = Field(default=None, ge=1, le=100_000)
    """Trials at once. Set, it replaces `max_share`."""
    wait_seconds: float = Field(default=600, ge=0, le=86_400)
    """How long to wait for the autoscaler to add a node that fits a trial."""
    local_cpus: int | None = Field(default=None, ge=1, le=4096)
    """CPUs of an embedded Ray. Unset: all that this process may use."""
    dashboard: bool = False
    """Serve Ray's dashboard on loopback from an embedded Ray. It slows the start by a few seconds."""


def ray_address(address: str | None) -> str:
    """Where a process that has no Ray yet will get one: `"local"` is an embedded Ray."""
    return address or os.environ.get("RAY_ADDRESS") or "local"
