"""Radio simulator, environments, agents and trajectories. Importing this loads neither Ray nor torch."""

from .radio import (
    ACTION_NAMES,
    KPI_NAMES,
    KPIS,
    Network,
    NetworkSettings,
    Traffic,
    best_single_tilt,
    draw_network,
    evaluate_policies,
    optimum,
    plan_tilts,
    read_sites,
    rule_policy,
    summarise_policies,
)

__all__ = [
    "ACTION_NAMES",
    "KPIS",
    "KPI_NAMES",
    "Network",
    "NetworkSettings",
    "Traffic",
    "best_single_tilt",
    "draw_network",
    "evaluate_policies",
    "optimum",
    "plan_tilts",
    "read_sites",
    "rule_policy",
    "summarise_policies",
]
