"""Exact ZZ kernels against qiskit-machine-learning's FidelityStatevectorKernel.

python benchmarks/qsvm.py
"""

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qtilt.qnn import FeatureMap
from timing import duration, median_seconds, once, print_table, ratio

CASES = [(1000, 8, "100x"), (100, 4, ""), (200, 12, "")]


def compare(rows, qubits, goal):
    x = np.random.default_rng(0).uniform(0, 2 * np.pi, (rows, qubits))
    feature_map = FeatureMap("zz", reps=2)
    peer = FidelityStatevectorKernel(feature_map=zz_feature_map(qubits, reps=2))
    theirs, expected = once(lambda: peer.evaluate(x))
    np.testing.assert_allclose(feature_map.kernel(x), expected, atol=1e-9)
    ours = median_seconds(lambda: feature_map.kernel(x))
    return f"{rows:,} x {rows:,}", qubits, duration(ours), duration(theirs), ratio(theirs / ours), goal


if __name__ == "__main__":
    print_table(["kernel", "qubits", "qtilt", "Qiskit", "ratio", "goal"], (compare(*case) for case in CASES))
