"""Your own Gymnasium environment in qtilt: when may a capacity carrier sleep?

    qtilt run quick --name sleep --set task.name=examples/cell_sleep.py:CellSleep

or, to train the agent and try it from Python, `python examples/cell_sleep.py`.
"""

import gymnasium as gym
import numpy as np


class CellSleep(gym.Env):
    """Each hour the carrier sleeps, which saves energy, or serves the traffic that the base layer cannot."""

    # Optional: names for the trajectories' columns and labels.
    feature_names = ("load", "load_change", "hour", "awake")
    action_names = ("sleep", "serve")

    def __init__(self, energy_cost=0.1, switching_cost=0.05):
        self.energy_cost, self.switching_cost = energy_cost, switching_cost
        self.observation_space = gym.spaces.Box(np.float32([0, -2, 0, 0]), np.float32([2, 2, 23, 1]))
        self.action_space = gym.spaces.Discrete(2)
        self.peak = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # A seed means another site; without one, another day at the same site. qtilt splits its data by site.
        if seed is not None:
            self.peak = self.np_random.uniform(0.6, 1.4)
        self.hour, self.awake = 0, 1
        self.load = self.draw_load()
        return np.float32([self.load, 0, self.hour, self.awake]), {}

    def step(self, action):
        self.hour = (self.hour + 1) % 24
        before, self.load = self.load, self.draw_load()
        blocked = max(0.0, self.load - (1.5 if action else 0.5))
        reward = -blocked - self.energy_cost * action - self.switching_cost * (action != self.awake)
        self.awake = action
        observation = np.float32([self.load, self.load - before, self.hour, self.awake])
        return observation, float(reward), self.hour == 0, False, {}

    def draw_load(self):
        daily = 0.55 - 0.45 * np.cos(2 * np.pi * (self.hour - 4) / 24)
        return float(np.clip(self.peak * daily + self.np_random.normal(0, 0.05), 0, 2))


if __name__ == "__main__":
    from qtilt.cluster import connect
    from qtilt.rl.agents import train_agent
    from qtilt.rl.settings import AgentSettings, TaskSettings
    from qtilt.rl.tasks import make_task
    from qtilt.storage import open_store

    settings = TaskSettings(name=f"{__file__}:CellSleep")
    with connect():
        agent = train_agent(settings, AgentSettings(transitions=200_000), open_store("runs/cell-sleep/agent"))
    policies = {"agent": agent.act, "always serve": lambda observations: np.ones(len(observations), int)}
    print(make_task(settings).evaluate(policies).groupby("policy")["reward"].mean())
