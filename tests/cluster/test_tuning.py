import time

import numpy as np
from qtilt.cluster import ClusterSettings, connect
from qtilt.cluster.tuning import run_tune
from ray import tune
from ray._private.utils import get_system_memory, get_used_memory
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

HEADROOM, MOST = 2 * 2**30, 8 * 2**30


def test_a_sweep_goes_on_when_rays_memory_monitor_kills_a_trial(monkeypatch):
    total = get_system_memory()
    lost, complete, designs = {}, [], iter(["greedy", "modest"])

    def train(config):
        held = []
        while config["design"] == "greedy" and sum(block.nbytes for block in held) < MOST:
            held.append(np.ones(2**26, np.uint8))
            time.sleep(0.05)
        tune.report({"done": True})

    class OneAtATime(Searcher):
        started = 0

        def suggest(self, trial_id):
            if self.started > len(lost) + len(complete):
                return None
            self.started += 1
            return {"design": design, "resources": {"CPU": 1}} if (design := next(designs, None)) else self.FINISHED

        def on_trial_complete(self, trial_id, result=None, error=False):
            pass

    class Recorder(tune.Callback):
        def on_trial_complete(self, iteration, trials, trial, **info):
            complete.append(str(trial))

    def on_lost(trial, error, suspect):
        lost[str(trial)] = str(error)

    monkeypatch.setenv("RAY_memory_usage_threshold", str((get_used_memory() + HEADROOM) / total))
    with connect("local", settings=ClusterSettings(local_cpus=1)):
        run_tune(train, OneAtATime(), FIFOScheduler(), Recorder(), on_lost)
    assert "running low on memory" in lost["greedy"]
    assert "modest" in (*complete, *lost)  # Other programs may keep memory short.
