"""Where training stands, as JSON plus arrays in the store."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from ...core import State, dump_state
from ...storage import Store
from ..settings import AgentSettings
from .agent import Agent, read_state

_CHECKPOINT_KEY = "checkpoint.npz"
_CURVE_KEY = "learning_curve.parquet"
CURVE_METRICS = ("learning_rate", "loss", "entropy", "reward")
_CURVE_COLUMNS = ("transitions", "updates", "seconds", *CURVE_METRICS)


@dataclass
class Checkpoint:
    """The replay buffer is left out: a resumed DQN refills it before it learns again."""

    recipe: State
    """The settings that may not change while training goes on."""
    agent: Agent
    optimiser: State = field(default_factory=dict)
    transitions: int = 0
    updates: int = 0
    seconds: float = 0.0
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, len(_CURVE_COLUMNS))))

    def budget_spent(self, settings: AgentSettings) -> float:
        """From 0 to 1, in transitions or in minutes, whichever runs out first."""
        if self.transitions >= settings.transitions:
            return 1.0
        by_time = self.seconds / (60 * settings.minutes) if settings.minutes else 0.0
        return min(1.0, max(by_time, self.transitions / settings.transitions))

    def add_to_curve(self, metrics: dict[str, float]) -> None:
        point = [self.transitions, self.updates, self.seconds, *(metrics.get(name, np.nan) for name in CURVE_METRICS)]
        self.curve = np.vstack([self.curve, point])

    def save(self, store: Store) -> None:
        curve = pd.DataFrame(self.curve, columns=list(_CURVE_COLUMNS))
        store.write_frame(_CURVE_KEY, curve.astype({"transitions": "int64", "updates": "int64"}))
        store.write(_CHECKPOINT_KEY, dump_state(vars(self) | {"agent": self.agent.to_state()}))

    @classmethod
    def load(cls, store: Store) -> Self | None:
        if not store.exists(_CHECKPOINT_KEY):
            return None
        state = read_state(store, _CHECKPOINT_KEY)
        return cls(agent=Agent.from_state(state.pop("agent")), **state)


def read_learning_curve(store: Store) -> pd.DataFrame:
    """`transitions`, `updates`, `seconds`, `learning_rate`, `loss`, `entropy` and mean `reward` per transition.

    It is empty until the first checkpoint. `loss` is missing while DQN fills its replay buffer.
    """
    return store.read_frame(_CURVE_KEY) if store.exists(_CURVE_KEY) else pd.DataFrame(columns=list(_CURVE_COLUMNS))
