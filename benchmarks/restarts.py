"""Managed restarts against blind ones, and against one long run, at equal steps on designs that plateau.

    python benchmarks/restarts.py

The first qubit of Circuit 2 reads a parity of many qubits, so most uniform starts have next to no gradient.
"""

import numpy as np
from fit import tilt_task
from qtilt.qnn import QNNClassifier
from scipy import stats
from timing import print_table

SEEDS, STEPS, RESTARTS = 20, 200, 4
DESIGNS = [{"encoding": "dense", "layers": 1}, {"encoding": "angle", "layers": 2}]


def compare(task, design, optimizer):
    model = QNNClassifier(ansatz=2, readout="first", start="uniform", optimizer=optimizer, steps=STEPS, **design)

    def accuracies(**options):
        fits = (model.set_params(random_state=seed, **options).fit(*task[:2]) for seed in range(SEEDS))
        return np.array([100 * fitted.score(*task[2:]) for fitted in fits])

    single = accuracies(restarts=1)
    blind, managed = (accuracies(restarts=RESTARTS, restart_policy=policy) for policy in ("blind", "managed"))
    low, high = stats.ttest_rel(managed, blind).confidence_interval()
    means = (f"{scores.mean():.1f}%" for scores in (single, blind, managed))
    return model.design_.name, optimizer, *means, f"{np.mean(managed - blind):+.1f} ({low:+.1f} to {high:+.1f})"


if __name__ == "__main__":
    task = tilt_task(26, 1000)
    header = ["design", "optimiser", "one run", "blind", "managed", "managed - blind (95% interval); goal: above 0"]
    print_table(header, (compare(task, design, optimizer) for design in DESIGNS for optimizer in ("sgd", "adam")))
