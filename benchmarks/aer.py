"""The exact Aer engine against Aer row by row, on the study's 4L-HEA and 4,096 rows.

    python benchmarks/aer.py

Row by row, a gradient takes one loss for each parameter shift, so that figure is the measured loss times their number.
"""

import numpy as np
import torch
from qtilt.qnn import Design, QNNClassifier
from qtilt.qnn.objective import shift_counts
from timing import STUDY, duration, load_reference, median_seconds, once, print_table, ratio

NAME, ROWS, GOAL, STEPS = "4L-HEA", 4096, 30, 100


def compare():
    peers, design = load_reference("peers"), Design(**STUDY[NAME])
    x, weights, y = peers.inputs(NAME, ROWS)
    row_by_row, _ = peers.aer(NAME, x, weights, y)
    forward, tracked = design.bind(x, engine="aer", device="cpu"), torch.tensor(weights, requires_grad=True)
    np.testing.assert_allclose(forward(weights).ravel(), row_by_row(), atol=1e-4)
    loss = min(once(row_by_row)[0] for _ in range(2))
    gradient = loss * (1 + shift_counts(design).sum())

    def fit(optimizer):
        options = {"optimizer": optimizer, "steps": STEPS, "batch_size": ROWS, "random_state": 0}
        model = QNNClassifier(readout="first", engine="aer", device="cpu", **options)
        return once(lambda: model.fit(x, x[:, 0] > x[:, 1]))[0]

    timings = [
        ("loss", median_seconds(lambda: forward(weights)), loss),
        ("loss and gradient", median_seconds(lambda: forward(tracked).square().mean().backward()), gradient),
        (f"fit, {STEPS} COBYLA steps", fit("cobyla"), STEPS * loss),
        (f"fit, {STEPS} SPSA steps", fit("spsa"), STEPS * 2 * loss),
    ]
    return [
        (work, duration(ours), duration(theirs), ratio(theirs / ours), ratio(GOAL)) for work, ours, theirs in timings
    ]


if __name__ == "__main__":
    print_table(["work", "Aer engine", "Aer row by row", "ratio", "goal"], compare())
