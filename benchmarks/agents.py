"""Agents: DQN against stock RLlib, collection, and the quality of what DQN and A3C learn.

python benchmarks/agents.py [speed] [collect] [tilt] [bitrate] [--transitions N] [--seed N]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from qtilt.cluster import connect
from qtilt.rl.agents import read_learning_curve, train_agent, train_tabular
from qtilt.rl.settings import AgentSettings, CollectSettings, TaskSettings
from qtilt.rl.tasks import make_task
from qtilt.rl.trajectories import collect, read_trajectories
from qtilt.storage import open_store
from scipy.stats import sem, t
from timing import SHARED, duration, once, print_table, ratio

TILT = TaskSettings()
RUNNERS, NETWORKS_PER_RUNNER, CELLS = 2, 4, 57


class CellsAsVectorEnv(gym.vector.VectorEnv):
    """The tilt task in the form that stock RLlib steps fastest: one call for all cells of several networks."""

    def __init__(self, config):
        self.lanes = make_task(TILT).make_lanes("train", NETWORKS_PER_RUNNER)
        self.num_envs = NETWORKS_PER_RUNNER * CELLS
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (26,))
        self.single_action_space = gym.spaces.Discrete(3)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, self.num_envs)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed=None, options=None):
        for network in range(NETWORKS_PER_RUNNER):
            self.lanes.reset(network)
        self.over = False
        return self.lanes.observations, {}

    def step(self, actions):
        if self.over:
            return self.reset()[0], np.zeros(self.num_envs), *np.zeros((2, self.num_envs), bool), {}
        step = self.lanes.step(np.asarray(actions))
        self.over = step.done[0]
        return step.next_observations, step.rewards, step.terminated, step.done, {}


def stock_dqn(settings, seconds):
    """Transitions a second, and transitions replayed for each, of RLlib's DQN with uniform replay like ours."""
    import torch
    from qtilt.rl.agents.rllib_hooks import SelfSyncingAlgorithm
    from ray.rllib.algorithms.dqn import DQN, DQNConfig
    from ray.tune import register_env

    class TidyDQN(DQN):
        _setup_logdir = SelfSyncingAlgorithm._setup_logdir

    torch.set_num_threads(1)
    register_env("cells", lambda config: CellsAsVectorEnv(config))
    lanes, steps = NETWORKS_PER_RUNNER * CELLS, 4
    config = (
        DQNConfig()
        .environment("cells", disable_env_checking=True)
        .env_runners(
            num_env_runners=RUNNERS,
            num_envs_per_env_runner=lanes,
            rollout_fragment_length=steps,
            gym_env_vectorize_mode="vector_entry_point",
        )
        .training(
            train_batch_size_per_learner=settings.batch_size,
            # RLlib counts a local runner, which gathers nothing, into this ratio.
            training_intensity=settings.replay_ratio * RUNNERS / (RUNNERS + 1),
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": make_task(TILT).replay_size},
        )
        .rl_module(model_config={"fcnet_hiddens": settings.hidden, "head_fcnet_hiddens": []})
        .fault_tolerance(restart_failed_env_runners=False)
    )
    algorithm = TidyDQN(config)

    def counts():
        result = algorithm.train()
        trained = result["learners"]["__all_modules__"]["num_module_steps_trained_lifetime"]
        return np.array([result["env_runners"]["num_env_steps_sampled_lifetime"], trained, time.perf_counter()])

    try:
        first = last = counts()
        while last[2] - first[2] < seconds:
            last = counts()
    finally:
        algorithm.stop()
    sampled, trained, elapsed = last - first
    return sampled / elapsed, trained / sampled


def speed(folder, options):
    settings = AgentSettings(transitions=400_000, runners=RUNNERS)
    store = open_store(folder / "speed")
    train_agent(TILT, settings, store)
    learning = read_learning_curve(store).dropna()
    change = learning.iloc[-1] - learning.iloc[0]
    ours, our_ratio = change.transitions / change.seconds, change.updates * settings.batch_size / change.transitions
    stock, stock_ratio = stock_dqn(settings, seconds=10)
    print_table(
        ["DQN", "transitions/s", "replayed per transition", "goal", "measured"],
        [
            ["stock RLlib", f"{stock:,.0f}", f"{stock_ratio:.2f}", "", ""],
            ["qtilt", f"{ours:,.0f}", f"{our_ratio:.2f}", "15x", ratio(ours / stock)],
        ],
    )


def collection(folder, options):
    agent = train_agent(TILT, AgentSettings(transitions=20_000), open_store(folder / "collector"))

    def measure(settings, goal):
        store = open_store(folder / f"rows-{settings.rows}")
        seconds, _ = once(lambda: collect(TILT, settings, agent, store))
        reading, frame = once(lambda: read_trajectories(store))
        return f"{len(frame):,}", settings.networks, goal, duration(seconds), duration(reading)

    sizes = [(CollectSettings(), ""), (CollectSettings(rows=1_000_000, networks=1000), "60 s")]
    print_table(["rows", "networks", "goal", "collected in", "read in"], (measure(*size) for size in sizes))


def interval(values, form):
    """The mean, with Student's 95% interval."""
    mean, margin = values.mean(), sem(values) * t.ppf(0.975, len(values) - 1)
    return f"{mean:{form}} ({mean - margin:{form}} to {mean + margin:{form}})"


def trained(task, algorithm, folder, options):
    settings = AgentSettings(algorithm=algorithm, transitions=options.transitions)
    store = open_store(tempfile.mkdtemp(dir=folder))
    seconds, agent = once(lambda: train_agent(task, settings, store, options.seed))
    return f"{algorithm.upper()} ({seconds:.0f} s)", agent.act


def tilt(folder, options):
    task = make_task(TILT)
    policies = dict(trained(TILT, algorithm, folder, options) for algorithm in ("dqn", "a3c"))
    policies["tabular Q"] = train_tabular(task, options.transitions, options.seed)
    results = task.evaluate(policies, "test", 20, options.seed).set_index(["policy", "start"]).sort_index()
    print_table(
        ["policy", "gap closed from random tilts (goal 85%)", "from the best single tilt", "turns per cell", "moving"],
        (
            [
                name,
                *(interval(results.loc[name, start].gap_closed, ".1%") for start in ("random", "tuned")),
                f"{results.loc[name, 'random'].reversals.mean():.2f}",
                f"{results.loc[name, 'random'].still_moving.mean():.1%}",
            ]
            for name in [*policies, "rule", "best single tilt"]
        ),
    )


def bitrate(folder, options):
    links = {"link model": {}}
    if (traces := SHARED / "data" / "traces").is_dir():
        # Tasks test on the fourth and sixth trace by name, so renaming them lets each trace be unseen once.
        files = sorted(traces.iterdir())
        for fold, order in enumerate([(0, 1, 2, 3, 4, 5), (1, 3, 4, 0, 5, 2), (0, 2, 3, 1, 5, 4)]):
            (renamed := folder / f"traces-{fold}").mkdir()
            for place, index in enumerate(order):
                shutil.copy(files[index], renamed / f"{place}.txt")
            links[f"{files[order[3]].stem} and {files[order[5]].stem}"] = {"traces": str(renamed)}

    others = ["best fixed bitrate", "rate-following rule", "rule tuned in hindsight"]

    def measure(link):
        settings = TaskSettings(name="bitrate", bitrate=links[link])
        name, policy = trained(settings, "a3c", folder, options)
        results = make_task(settings).evaluate({name: policy}, "test", 400, options.seed)
        rewards: pd.DataFrame = results.pivot(index="network", columns="policy", values="reward")
        leads = [rewards[name] - rewards[other] for other in others]
        return link, name, f"{rewards[name].mean():.0f}", *(interval(lead, "+.1f") for lead in leads)

    print_table(["link", "agent", "reward", *(f"lead on {other}" for other in others)], map(measure, links))


if __name__ == "__main__":
    parts = {"speed": speed, "collect": collection, "tilt": tilt, "bitrate": bitrate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "collect"], help=" ".join(parts))
    parser.add_argument("--transitions", type=int, default=AgentSettings().transitions)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, connect("local", Path(folder) / "ray.log"):
        for part in options.parts:
            parts[part](Path(folder), options)
