import itertools

import numpy as np
import pytest
from qtilt.core import InputError
from qtilt.rl import Network, best_single_tilt, evaluate_policies, optimum, rule_policy, summarise_policies
from qtilt.rl.radio import DOWN, KEEP, UP
from scipy import stats


@pytest.fixture(scope="module")
def towns():
    return [Network.irregular(seed=seed) for seed in range(6)]


def always(action):
    return lambda kpis: np.full(len(kpis), action)


def test_no_one_cell_can_improve_on_the_optimum():
    net = Network.irregular(4, seed=2)
    single, best = best_single_tilt(net), optimum(net)
    assert net.measure(single).utility == max(net.measure(tilt).utility for tilt in range(16))
    utility = net.measure(best).utility
    assert utility > net.measure(single).utility
    for cell, tilt in itertools.product(range(12), range(16)):
        assert net.measure(np.where(np.arange(12) == cell, tilt, best)).utility < utility + 1e-5


def test_the_rule_is_no_straw_man(towns):
    gap = summarise_policies(evaluate_policies({"rule": rule_policy}, towns)).set_index(["start", "policy"])[
        "gap_closed"
    ]
    assert gap["random", "rule"] > gap["random", "best single tilt"] > 0.3
    assert gap["tuned", "rule"] > 0.1


def test_scores_are_relative_to_the_start_and_the_optimum(towns):
    results = evaluate_policies({"idle": always(KEEP), "down": always(DOWN)}, towns[:2])
    assert len(results) == 5 * 2 * 2
    by_policy = results.set_index("policy")
    assert (by_policy.loc[["idle", "no change"], ["gap_closed", "changes"]] == 0).all(axis=None)
    assert (by_policy.loc["optimum", "gap_closed"] == 1).all()
    net = towns[1]
    row = results.query("policy == 'down' and start == 'tuned' and network == 1").iloc[0]
    start, end, best = (net.measure(tilts) for tilts in (best_single_tilt(net), 15, optimum(net)))
    assert row["gap_closed"] == pytest.approx((end.utility - start.utility) / (best.utility - start.utility))
    assert row["throughput_p5_mbps"] == pytest.approx(np.percentile(end.throughput_mbps, 5))
    assert (row["changes"], row["needless_changes"]) == (15 - best_single_tilt(net)[0], 0)


def test_oscillation_is_counted_and_all_networks_share_one_call():
    calls = []

    def wavering(kpis):
        calls.append(len(kpis))
        return np.full(len(kpis), (UP, KEEP, DOWN, KEEP)[(len(calls) - 1) % 4])

    networks = [Network.hexagonal(sites) for sites in (1, 7)]
    results = evaluate_policies({"wavering": wavering}, networks, ["tuned"], steps=8, yardsticks=False)
    assert calls == [24] * 8
    assert results[["changes", "needless_changes", "reversals", "still_moving"]].values.tolist() == [[4, 4, 3, 1]] * 2


def test_intervals_are_students_over_networks(towns):
    results = evaluate_policies({"up": always(UP)}, towns, ["random"], steps=2, yardsticks=False)
    summary = summarise_policies(results).iloc[0]
    expected = stats.ttest_1samp(results["gap_closed"], 0).confidence_interval()
    assert (summary["gap_closed_low"], summary["gap_closed_high"]) == pytest.approx(tuple(expected))
    assert summary["networks"] == 6


@pytest.mark.parametrize("policy", [always(3), always("up"), lambda kpis: np.zeros(2)])
def test_a_policy_must_return_an_action_for_each_cell(policy, towns):
    with pytest.raises(InputError, match="for each cell"):
        evaluate_policies({"bad": policy}, towns[:1])
