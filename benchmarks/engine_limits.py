"""The fused engine on its own: set-up, a search's steps, the matrix-product limit, memory, and 26 qubits.

python benchmarks/engine_limits.py
"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from qtilt.qnn import Design, QNNClassifier
from qtilt.qnn.fused.plan import routes
from qtilt.rl import Network
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import STUDY, duration, median_seconds, once, peak_bytes, print_table, ratio

SEARCHED = [
    Design(8, reupload=True, trained_scales=True),
    Design(14, trained_scales=True),
    Design(14, ansatz=6, reupload=True),
    Design(18, ansatz=14),
    Design(26, ansatz=2, layers=3),
    Design(26, layers=5, filters=4),
    Design(26, "angle", ansatz=2, layers=3),
]
rng = np.random.default_rng(0)


def inputs(design, rows):
    return rng.uniform(0, np.pi, (rows, design.features)), torch.rand(design.num_weights) * 2 * np.pi


def step(forward, weights):
    forward(weights.detach().requires_grad_()).square().mean().backward()


def limits(name, rows=4096):
    """The limit is the one real product, rows by 4**kept, at the heart of the observable route."""
    design = Design(**STUDY[name])
    x, weights = inputs(design, rows)

    def bind():
        routes.cache_clear()
        return Design(**STUDY[name]).bind(x, device="cpu")

    forward, kept = bind(), len(design.kept_qubits)
    times = [median_seconds(call, 0.3) for call in (bind, lambda: bind()(weights), lambda: forward(weights))]
    if kept > 9:
        return name, *map(duration, times), "", ""
    left, right = torch.rand(rows, 4 ** (kept - kept // 2)), torch.rand(4 ** (kept - kept // 2), 4 ** (kept // 2))
    product = median_seconds(lambda: left @ right, 0.3)
    return name, *map(duration, times), duration(product), ratio(times[-1] / product)


def search_step(design, rows=256):
    x, weights = inputs(design, rows)
    forward = design.bind(x, device="cpu")
    seconds = median_seconds(lambda: step(forward, weights), 0.2)
    return design.name, forward.route, duration(seconds), duration(design.cost(rows).seconds)


def memory(name, rows):
    design = Design(**STUDY[name])
    x, weights = inputs(design, rows)
    forward = design.bind(x, device="cpu")
    forward(weights, slice(16))  # loads the kernel
    sizes = peak_bytes(lambda: step(forward, weights)), design.cost(rows).bytes
    return name, f"{rows:,}", *(f"{size / 2**20:.0f} MiB" for size in sizes)


def tilt_rows(seeds, rows):
    """Cells' 26 KPIs at random tilts, and whether tilting up would do the network more good than tilting down."""
    networks = [Network.hexagonal(seed=seed) for seed in seeds]
    states = [(network, network.random_tilts(rng)) for network in networks for _ in range(10)]
    x = np.concatenate([network.measure(tilts).kpis for network, tilts in states])
    gains = np.concatenate([network.move_gains(tilts) for network, tilts in states])
    return x[:rows], gains[:rows, 2] > gains[:rows, 0]


def wide_fit():
    training, held_out = tilt_rows(range(8), 4000), tilt_rows(range(8, 16), 4000)
    model = QNNClassifier(encoding="angle", ansatz=2, layers=3, device="cpu", random_state=0)
    seconds, _ = once(lambda: model.fit(*training))
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(*training)
    scores = (each.score(*held_out) for each in (model, logistic))
    return model.design_.name, duration(seconds), *(f"{score:.1%}" for score in scores), "under 60 s, within 5 points"


if __name__ == "__main__":
    header = ["design", "bind", "bind and first loss", "loss", "bare matrix product", "loss / product"]
    print_table(header, map(limits, STUDY))
    sizes = [("4L-HEA", 200_000), ("5L-HEA-CS", 20_000), ("5L-HEA-CS", 100_000)]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:  # a used heap would hide the peak
        print_table(["design", "rows", "peak of a gradient", "estimate"], fresh.map(memory, *zip(*sizes, strict=True)))
    torch.set_num_threads(1)
    print_table(["design", "route", "256-row gradient, one thread", "estimate"], map(search_step, SEARCHED))
    print_table(["design", "fit on 4,000 rows", "accuracy", "logistic regression", "goal"], [wide_fit()])
