"""Quantum kernels: exact ones from state vectors, and sampled ones from the overlap circuit on Aer."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.linalg import hadamard

from ..core import InputError
from ..core.estimator import Floats, require_choice, require_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from qiskit import QuantumCircuit

    from .aer_simulator import Simulator

MAX_QUBITS = 18
MAX_AMPLITUDES = 2**27
"""2 GiB of cached states."""
MAX_OVERLAP_CIRCUITS = 10**6
_BLOCK_AMPLITUDES = 2**22
_PAIRS_PER_RUN = 4096


@dataclass(frozen=True)
class FeatureMap:
    """`reps` times over: H on every qubit, RZ on each, and RZZ on every pair. A feature takes a qubit.

    "zz" (Havlicek et al., 2019) is Qiskit's `zz_feature_map`, with the angles 2 x_i and 2 (pi - x_i)(pi - x_j).
    "iqp" has the angles x_i and x_i x_j.
    """

    name: str = "iqp"
    reps: int = 1

    def __post_init__(self) -> None:
        require_choice("feature_map", self.name, ("iqp", "zz"))
        require_count("reps", self.reps)

    def kernel(self, x: ArrayLike, z: ArrayLike | None = None, device: str | Simulator = "cpu") -> Floats:
        """|<x|z>|^2 between all rows of angles in `x` and in `z`, which defaults to `x`."""
        cached = self.states(x if z is None else z, device)
        x, step = np.asarray(x, float), max(1, _BLOCK_AMPLITUDES // cached.shape[1])
        kernel = np.empty((len(x), len(cached)))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            overlaps = (cached[rows] if z is None else self.states(x[rows], device)) @ cached.mH
            kernel[rows] = overlaps.real.square().addcmul_(overlaps.imag, overlaps.imag).cpu().numpy()
        return kernel

    def states(self, x: ArrayLike, device: str | Simulator = "cpu") -> torch.Tensor:
        """(rows, amplitudes), in Qiskit's order, computed on a torch device or by an Aer simulator."""
        x = np.asarray(x, float)
        rows, qubits = x.shape
        if qubits > MAX_QUBITS or rows << qubits > MAX_AMPLITUDES:
            size = f"{rows * 16 * 2.0**qubits / 2**30:.3g} GiB"
            raise InputError(f"{rows} states of {qubits} qubits ({size}) are too large: use fewer features or rows")
        if not isinstance(device, str):
            return self._aer_states(x, device)
        signs = 1.0 - 2 * (np.arange(2**qubits) >> np.arange(qubits)[:, None] & 1)
        terms = _terms(qubits)
        parities = np.stack([signs[list(term)].prod(axis=0) for term in terms])
        angles = np.stack([self._angle(x.T, term) for term in terms], axis=1)
        phases = torch.as_tensor(angles / -2, device=device) @ torch.as_tensor(parities, device=device)
        # H on all qubits is H on the low half, then on the high half: two small products, not one large.
        sizes = 2 ** (qubits // 2), 2 ** (qubits - qubits // 2)
        high, low = (torch.as_tensor(hadamard(size).astype(complex), device=device) for size in sizes)
        states = diagonal = torch.complex(phases.cos(), phases.sin()).mul_(2 ** (-qubits / 2))
        for _ in range(1, self.reps):
            states = (high @ (states.view(rows, *sizes) @ low)).view(rows, -1).mul_(diagonal)
        return states

    def to_qiskit(self, x_row: Any) -> QuantumCircuit:
        """The circuit for one row of angles, which may be Qiskit `Parameter`s."""
        return self._circuit(len(x_row), [self._angle(x_row, term) for term in _terms(len(x_row))])

    def sampled_kernel(self, x: Floats, z: Floats | None, simulator: Simulator) -> Floats:
        """The share of shots in which one row's circuit, then the other's inverse, gives all zeros."""
        from qiskit.circuit import ParameterVector

        pairs = len(x) * (len(x) - 1) // 2 if z is None else len(x) * len(z)
        if pairs > MAX_OVERLAP_CIRCUITS:
            raise InputError(f"this kernel takes {pairs:,} circuits, over {MAX_OVERLAP_CIRCUITS:,}: use fewer rows")
        qubits, terms = x.shape[1], _terms(x.shape[1])
        left, right = ParameterVector("left", len(terms)), ParameterVector("right", len(terms))
        circuit = self._circuit(qubits, left)
        circuit.compose(self._circuit(qubits, right).inverse(), inplace=True)
        circuit.measure_all()
        circuit = simulator.translate(circuit)
        kernel = np.eye(len(x)) if z is None else np.zeros((len(x), len(z)))
        first, second = np.triu_indices(len(x), 1) if z is None else np.indices(kernel.shape).reshape(2, -1)
        for start in range(0, pairs, _PAIRS_PER_RUN):
            i, j = first[start : start + _PAIRS_PER_RUN], second[start : start + _PAIRS_PER_RUN]
            sides = x[i].T, (x if z is None else z)[j].T
            angles = [self._angle(side, term).tolist() for side in sides for term in terms]
            results = simulator.run([circuit], dict(zip([*left, *right], angles, strict=True)))
            kernel[i, j] = [result["counts"].get("0x0", 0) / simulator.shots for result in results]
        return np.maximum(kernel, kernel.T) if z is None else kernel

    def _aer_states(self, x: Floats, simulator: Simulator) -> torch.Tensor:
        from qiskit.circuit import ParameterVector
        from qiskit_aer.library import SaveStatevector

        qubits, terms = x.shape[1], _terms(x.shape[1])
        angles = ParameterVector("angle", len(terms))
        circuit = self._circuit(qubits, angles)
        circuit.append(SaveStatevector(qubits), range(qubits))
        binds = {angle: self._angle(x.T, term).tolist() for angle, term in zip(angles, terms, strict=True)}
        return torch.as_tensor(np.array([result["statevector"].data for result in simulator.run([circuit], binds)]))

    def _angle(self, x: Any, term: tuple[int, ...]) -> Any:
        if len(term) == 1:
            return (2 if self.name == "zz" else 1) * x[term[0]]
        first, second = (x[wire] for wire in term)
        return 2 * (np.pi - first) * (np.pi - second) if self.name == "zz" else first * second

    def _circuit(self, qubits: int, angles: Any) -> QuantumCircuit:
        from qiskit import QuantumCircuit

        circuit = QuantumCircuit(qubits)
        for _ in range(self.reps):
            circuit.h(range(qubits))
            for term, angle in zip(_terms(qubits), angles, strict=True):
                getattr(circuit, "r" + "z" * len(term))(angle, *term)
        return circuit


def _terms(qubits: int) -> list[tuple[int, ...]]:
    return [*combinations(range(qubits), 1), *combinations(range(qubits), 2)]
