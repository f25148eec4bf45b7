"""A finalist in the agent's place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...rl.tasks import Task
from ...rl.tasks.base import Policy

THRESHOLDS = (0.0, 0.9, 0.99, 0.999, 0.9999)
_VALIDATION_NETWORKS = 6


def as_policy(
    probabilities: Callable[[np.ndarray], np.ndarray], actions: np.ndarray, idle: int | None, threshold: float
) -> Policy:
    """The likeliest of `actions`, or the idle one where the model is less sure than `threshold`."""

    def policy(observations: np.ndarray) -> np.ndarray:
        chances = probabilities(observations)
        likeliest = actions[chances.argmax(axis=1)]
        return likeliest if idle is None else np.where(chances.max(axis=1) >= threshold, likeliest, idle)

    return policy


@dataclass(frozen=True)
class ClosedLoop:
    task: Task
    classes: list[Any]
    networks: int
    seed: int

    def try_model(self, probabilities: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        """The model's results on test networks. One that never learnt to do nothing gets a threshold for that."""
        task = self.task
        actions = np.array([task.action_names.index(str(name)) for name in self.classes])
        threshold = 0.0
        if task.idle_action is not None and task.idle_action not in actions:
            options = {str(level): as_policy(probabilities, actions, task.idle_action, level) for level in THRESHOLDS}
            trial = self._evaluate(options, "validation", _VALIDATION_NETWORKS)
            threshold = float(str(trial.groupby("policy")[task.score].mean().idxmax()))
        policy = as_policy(probabilities, actions, task.idle_action, threshold)
        results = self._evaluate({"model": policy}, "test", self.networks)
        return {"threshold": threshold, "closed_loop": results.to_dict("records")}

    def _evaluate(self, policies: Any, split: Any, networks: int) -> Any:
        results = self.task.evaluate(policies, split, networks, self.seed)
        return results[results["policy"].isin(policies)]

    def try_teacher(self, agent: Policy) -> list[dict[Any, Any]]:
        """The agent's results on the same networks, and those of the task's yardsticks."""
        return self.task.evaluate({"agent": agent}, "test", self.networks, self.seed).to_dict("records")
