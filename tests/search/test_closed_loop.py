import pickle

import numpy as np
import pandas as pd
import pytest
from qtilt.rl.radio import KPI_NAMES, rule_policy
from qtilt.rl.settings import TaskSettings
from qtilt.rl.tasks import make_task
from qtilt.search.finals import closed_loop
from qtilt.search.finals.closed_loop import ClosedLoop, as_policy, choose_threshold, skipping_repeats

SMALL = {"network": {"sites": 3}}


def test_an_unsure_model_keeps_the_tilt():
    chances = np.array([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    assert as_policy(lambda _: chances, np.array([0, 2]), 1, 0.8)(chances).tolist() == [0, 1, 2]
    assert as_policy(lambda _: chances, np.array([0, 2]), None, 0.8)(chances).tolist() == [0, 0, 2]


@pytest.mark.parametrize(("peak", "chosen"), [(0.0, 0.0), (0.521, 0.52), (0.535, 0.535), (0.66, 0.65), (1.0, 0.75)])
def test_the_threshold_climbs_to_the_best_quantile(peak, chosen):
    assert choose_threshold(np.linspace(0.5, 1, 101), lambda level: -abs(level - peak)) == pytest.approx(chosen)


def test_the_threshold_of_a_model_that_is_always_sure():
    assert choose_threshold(np.ones(50), lambda level: -level) == 0


def test_skipping_repeats_changes_no_answer():
    rng, asked = np.random.default_rng(0), []
    answer = skipping_repeats(lambda rows: asked.append(len(rows)) or 2 * rows)
    steps = [rng.integers(2, size=(size, 2)) for size in (40, 40, 40, 40, 7, 40, 7, 7, 7)]
    assert all(np.array_equal(answer(rows), 2 * rows) for rows in steps)
    assert sum(asked) < sum(map(len, steps))


def test_results_are_those_of_the_task_also_with_fewer_kpis():
    task = make_task(TaskSettings(kpis=["edge_angle", "tilt"], **SMALL))

    def policy(seen):
        return np.where(seen[:, 1] > 8, 2, np.where(seen[:, 0] > 0, 0, 1))

    loop, expected = ClosedLoop(task, ["down", "keep", "up"], 2, 5), task.evaluate({"agent": policy}, "test", 2, 5)
    pd.testing.assert_frame_equal(pd.DataFrame(loop.try_teacher(policy)["closed_loop"]), expected)
    found = loop.try_model(lambda seen: np.eye(3)[policy(seen)], np.ones(5))
    assert found["threshold"] == 0
    assert [row["utility"] for row in found["closed_loop"]] == expected.query("policy == 'agent'")["utility"].tolist()


def test_the_threshold_stops_needless_changes_and_sees_no_test_network(monkeypatch):
    def dithering(kpis):
        """Sure of the rule's moves. Where the rule keeps, it swings between odd and even tilts."""
        down = np.choose(rule_policy(kpis), [0.99, 0.4 + 0.2 * (kpis[:, KPI_NAMES.index("tilt")] % 2), 0.01])
        return np.column_stack([down, 1 - down])

    splits, networks = [], closed_loop._networks
    monkeypatch.setattr(closed_loop, "_networks", lambda *key: splits.append(key[1]) or networks(*key))
    loop = ClosedLoop(make_task(TaskSettings(**SMALL)), ["down", "up"], 2, 0)
    assert 0.6 < loop.try_model(dithering, np.repeat([0.55, 0.9], [5, 95]))["threshold"] < 0.99
    assert splits == sorted(splits, reverse=True)


def test_a_workers_copies_share_networks_and_other_runs_do_not():
    task = make_task(TaskSettings(**SMALL))
    loop, other = (ClosedLoop(task, ["down", "up"], 1, seed) for seed in (0, 1))
    first, copied, unrelated = (
        closed_loop._networks(x, "test", 1) for x in (loop, pickle.loads(pickle.dumps(loop)), other)
    )
    assert first is copied
    assert first is not unrelated
