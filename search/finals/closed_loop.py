"""A finalist in the agent's place."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from ...core import State
from ...rl.radio import (
    Network,
    coverage_maps,
    draw_network,
    evaluate_policies,
    rule_policy,
    run_policy,
    site_list_of,
    yardstick_tilts,
)
from ...rl.radio.closed_loop import BEST_SINGLE_TILT, OPTIMUM
from ...rl.tasks import Task
from ...rl.tasks.base import Policy, Split, network_seed
from ...rl.tasks.tilt import TiltTask
from ..evidence import AGENT, GAIN

Probabilities = Callable[[np.ndarray], np.ndarray]

UNSURE_SHARES = (0.0, 0.02, 0.04, 0.07, 0.1, 0.14, 0.2, 0.3, 0.4, 0.5)
"""Each candidate for the keep threshold is the confidence below which this share of the validation rows lies."""
_USUAL_SHARE = 0.07
_VALIDATION_NETWORKS = 6
_STEPS = 30
_MAP_PIXELS = 110


def as_policy(probabilities: Probabilities, actions: np.ndarray, idle: int | None, threshold: float) -> Policy:
    """The likeliest of `actions`, or the idle one where the model is less sure than `threshold`."""

    def policy(observations: np.ndarray) -> np.ndarray:
        chances = probabilities(observations)
        likeliest = actions[chances.argmax(axis=1)]
        return likeliest if idle is None else np.where(chances.max(axis=1) >= threshold, likeliest, idle)

    return policy


def choose_threshold(confidences: np.ndarray, merit: Callable[[float], float]) -> float:
    """Climb from the usual candidate to one whose neighbours both have less merit."""
    levels = [0.0, *np.quantile(confidences, UNSURE_SHARES[1:]).tolist()]
    here, levels, merit = levels[UNSURE_SHARES.index(_USUAL_SHARE)], sorted(set(levels)), cache(merit)
    while True:
        at = levels.index(here)
        best = max(levels[max(at - 1, 0) : at + 2], key=merit)
        if merit(best) <= merit(here):
            return here
        here = best


def skipping_repeats(probabilities: Probabilities) -> Probabilities:
    """Asks only about rows that differ from two steps ago. Most cells soon settle, or swing to and fro."""
    earlier: list[tuple[np.ndarray, np.ndarray]] = []

    def answer(rows: np.ndarray) -> np.ndarray:
        if len(earlier) == 2 and earlier[0][0].shape == rows.shape:
            changed, chances = (earlier[0][0] != rows).any(axis=1), earlier[0][1].copy()
            if changed.any():
                chances[changed] = probabilities(rows[changed])
        else:
            chances = probabilities(rows)
        earlier[:] = [*earlier[-1:], (rows.copy(), chances)]
        return chances

    return answer


class ClosedLoop:
    """Results hold `closed_loop`, a row for each policy and network, and for the tilt task `maps` of the first."""

    def __init__(self, task: Task, classes: list[Any], networks: int, seed: int) -> None:
        self.task, self.networks, self.seed = task, networks, seed
        self._actions = np.array([task.action_names.index(str(name)) for name in classes])
        self._tilting = isinstance(task, TiltTask)
        self._sites = site_list_of(task.settings.network) if self._tilting else None
        self._identity = uuid4().int

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        """Each job gets a copy of its own, and a worker's copies share their networks."""
        return isinstance(other, ClosedLoop) and other._identity == self._identity

    def try_model(self, probabilities: Probabilities, confidences: np.ndarray) -> State:
        """A model that never learnt to keep a tilt gets a `threshold`, from its `confidences` on validation rows."""
        probabilities, idle, threshold = skipping_repeats(probabilities), self.task.idle_action, 0.0

        def at(level: float) -> Policy:
            return as_policy(probabilities, self._actions, idle, level)

        if self._tilting and idle not in self._actions:
            threshold = choose_threshold(confidences, lambda level: self._merit(at(level)))
        return {"threshold": threshold, **self._try("model", at(threshold), yardsticks=False)}

    def try_teacher(self, agent: Policy) -> State:
        """With the task's yardsticks."""
        return self._try(AGENT, agent, yardsticks=True)

    def _try(self, name: str, policy: Policy, yardsticks: bool) -> State:
        if not self._tilting:
            results = self.task.evaluate({name: policy}, "test", self.networks, self.seed)
            kept = results if yardsticks else results.loc[results["policy"] == name]
            return {"closed_loop": kept.to_dict("records"), "maps": []}
        policy = self._on_all_kpis(policy)
        policies = {name: policy} | ({"rule": rule_policy} if yardsticks else {})
        results = self._drive(policies, "test", self.networks, yardsticks)
        net = _networks(self, "test", self.networks)[0]
        single, optimum = yardstick_tilts(net)
        tilts = {name: run_policy(policy, [net], [single], _STEPS)[0][-1]}
        tilts |= {BEST_SINGLE_TILT: single, OPTIMUM: optimum} if yardsticks else {}
        maps = zip(tilts, coverage_maps(net, list(tilts.values()), _MAP_PIXELS), strict=True)
        return {
            "closed_loop": results.to_dict("records"),
            "maps": [{"policy": key, **vars(each)} for key, each in maps],
        }

    def _merit(self, policy: Policy) -> float:
        """The gain on validation networks, less what the agent is charged for moving: on gain alone, cells dither."""
        results = self._drive({"model": self._on_all_kpis(policy)}, "validation", _VALIDATION_NETWORKS, False)
        return float(np.mean(results[GAIN] - self.task.settings.move_cost * results["changes"]))

    def _drive(self, policies: Mapping[str, Policy], split: Split, count: int, yardsticks: bool) -> pd.DataFrame:
        networks, seed = _networks(self, split, count), network_seed(split, self.seed, 0)
        return evaluate_policies(policies, networks, steps=_STEPS, seed=seed, yardsticks=yardsticks)

    def _on_all_kpis(self, policy: Policy) -> Policy:
        return lambda kpis: policy(kpis[:, self.task.columns])


@lru_cache(maxsize=2)
def _networks(loop: ClosedLoop, split: Split, count: int) -> list[Network]:
    """Those of `Task.evaluate`. Kept, so that a worker finds each one's optimum once."""
    settings = loop.task.settings.network
    return [draw_network(settings, network_seed(split, loop.seed, index), loop._sites) for index in range(count)]
