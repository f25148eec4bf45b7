"""Random designs, and their exact read-outs according to Qiskit."""

import numpy as np
from qiskit.quantum_info import SparsePauliOp, Statevector
from qtilt.qnn.design import Design


def random_design(rng, ansatz, max_qubits=6):
    qubits, dense = int(rng.integers(1, max_qubits + 1)), rng.random() < 0.6
    return Design(
        features=2 * qubits - rng.integers(2) if dense else qubits,
        encoding="dense" if dense else "angle",
        ansatz=ansatz,
        layers=rng.integers(1, 4),
        filters=rng.integers(qubits // 3 + 1),
        readout=["all", "first", "parity"][rng.integers(3)],
        reupload=rng.random() < 0.4,
        trained_scales=rng.random() < 0.5,
        entangle=rng.random() < 0.9,
        min_outputs=rng.choice([1, 2, 3, 14]),
    )


def qiskit_outputs(design, x, weights):
    """(rows, outputs), in float64."""
    operators = [SparsePauliOp.from_sparse_list([(*each, 1)], design.num_qubits) for each in design.observables]
    states = [Statevector(design.to_qiskit(row, weights)) for row in x]
    return np.array([[state.expectation_value(operator).real for operator in operators] for state in states])
