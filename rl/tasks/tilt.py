"""The tilt task: every cell is an agent, and each step it tilts a degree down or up, or keeps its tilt."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from ..radio import (
    ACTION_NAMES,
    KEEP,
    KPI_NAMES,
    Network,
    SiteList,
    draw_network,
    evaluate_policies,
    rule_policy,
    site_list_of,
)
from ..settings import TaskSettings
from .base import Policy, Split, Task

_STEPS = 16
_EVEN_STARTS = 0.25
_LARGEST = float(np.finfo(np.float32).max)


class TiltEnv(gym.Env[np.ndarray, np.ndarray]):
    """Observes KPIs (cells, 26) and takes an action for each cell. The reward is the change in network utility.

    `info["agent_rewards"]` is what each cell learns from: the change that its move alone would have made, times the
    number of cells so that it means the same in any network, less the costs of moving and of oscillating.
    A `live` episode starts from the site list's present tilts, where it has them, and never ends.
    """

    def __init__(self, settings: TaskSettings | None = None, sites: SiteList | None = None, live: bool = False) -> None:
        self._settings = settings or TaskSettings()
        self._sites = sites or site_list_of(self._settings.network)
        self._steps = None if live else self._settings.episode_steps or _STEPS
        self._network: Network | None = None
        cells = self._sites.layout.num_cells if self._sites else 3 * self._settings.network.sites
        self.observation_space = gym.spaces.Box(-_LARGEST, _LARGEST, (cells, len(KPI_NAMES)))
        self.action_space = gym.spaces.MultiDiscrete([len(ACTION_NAMES)] * cells)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        if seed is not None or self._network is None:
            self._network = draw_network(self._settings.network, rng if seed is None else seed, self._sites)
        net = self._network
        self.tilts = net.random_tilts(rng)
        if rng.random() < _EVEN_STARTS:  # as many real networks are set
            self.tilts = np.clip(self.tilts[0], net.min_tilts, net.max_tilts)
        if self._steps is None and self._sites:
            self.tilts = np.where(np.isnan(self._sites.tilts), self.tilts, self._sites.tilts)
        self._step, self._moves, self._turned = 0, np.zeros(net.num_cells), np.zeros(net.num_cells, bool)
        self._measurement = net.measure(self.tilts)
        return self._measurement.kpis, {"utility": self._measurement.utility}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        net, before = self._network, self._measurement.utility
        assert net is not None, "call reset first"
        tilts = net.apply(self.tilts, action)
        # `move_gains` for the moves that were made, which is a fraction of the work.
        gains = net.attach_users(self.tilts).gains(np.arange(net.num_cells), tilts[:, None], net.activity)[:, 0]
        moves = tilts - self.tilts
        turned = moves * self._moves < 0
        # One turn is free: it is how an agent mends a bad or exploratory move.
        costs = self._settings.move_cost * (action != KEEP) + self._settings.oscillation_cost * (turned & self._turned)
        self.tilts, self._moves, self._turned = tilts, moves, turned
        self._measurement = now = net.measure(self.tilts)
        self._step += 1
        info = {"utility": now.utility, "agent_rewards": gains * net.num_cells - costs}
        return now.kpis, now.utility - before, False, self._step == self._steps, info


class TiltTask(Task):
    """`evaluate` gives two rows per policy and network: `start` is "random", or "tuned", the best single tilt."""

    score = "gap_closed"
    idle_action = KEEP
    discount, learning_rate = 0.7, 0.006
    replay_size = 100_000  # whether a move is part of an oscillation depends on the policy, so old ones mislead

    def __init__(self, settings: TaskSettings) -> None:
        super().__init__(settings, KPI_NAMES, ACTION_NAMES, _STEPS)
        self._sites = site_list_of(settings.network)
        self.notes = self._sites.notes if self._sites else ()

    def make_env(self, split: Split = "train") -> TiltEnv:
        return TiltEnv(self.settings, self._sites, live=split == "live")

    def _trial(self, policies: Mapping[str, Policy], split: Split, seeds: Sequence[int]) -> pd.DataFrame:
        networks = [draw_network(self.settings.network, seed, self._sites) for seed in seeds]
        rule = {} if "rule" in policies else {"rule": rule_policy}
        return evaluate_policies({**policies, **rule}, networks, seed=seeds[0])
