"""The fused engine: exact expectations and gradients on CPU and CUDA."""

import numpy as np
import torch

from ...core import InputError
from ..design import Cost, Design

_PAULI = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}


def estimate(design: Design, rows: int) -> Cost:
    amplitudes = rows * 2**design.num_qubits
    return Cost(1e-4 + 2e-10 * amplitudes * len(design.live_gates), 256 * 2**design.num_qubits, "states")


class bind_fused:
    route, device = "states", "cpu"

    def __init__(self, design: Design, x: np.ndarray, device: str) -> None:
        if device == "cuda":
            raise InputError("device='cuda': torch sees no GPU here; use device='auto'")
        self.design, self.x = design, torch.tensor(x, dtype=torch.float32)

    def __call__(self, weights: torch.Tensor, rows: slice | None = None) -> torch.Tensor:
        weights = torch.as_tensor(weights)
        if weights.ndim > 1:
            return torch.stack([self(w, rows) for w in weights])
        d, w, x = self.design, weights.float(), self.x[rows or slice(None)]
        if d.trained_scales:
            centres = torch.tensor(d.angle_centres).float()
            x = centres + w[-d.features :] * (x - centres)
        pauli = {k: torch.tensor(v, dtype=torch.complex64) for k, v in _PAULI.items()}

        def apply(m, state, wire):
            return (m.reshape(-1, 1, 2, 2) @ state.reshape(len(x), 2**wire, 2, -1)).reshape(len(x), -1)

        index = torch.arange(2**d.num_qubits)
        state = (index == 0).to(torch.complex64).expand(len(x), -1)
        for name, wires, weight, feature in d.live_gates:
            if name == "h":
                m = (pauli["X"] + pauli["Z"]) / 2**0.5
            elif name in ("cx", "cz"):
                m = pauli[name[1].upper()]
            else:
                half = (w[weight] if feature is None else x[:, feature])[..., None, None] / 2
                m = half.cos() * torch.eye(2) - 1j * half.sin() * pauli[name[-1].upper().replace("P", "Z")]
            new = apply(m, state, wires[-1])
            state = new if len(wires) == 1 else torch.where(index >> (d.num_qubits - 1 - wires[0]) & 1 > 0, new, state)
        outputs = []
        for paulis, wires in d.observables:
            moved = state
            for p, wire in zip(paulis, wires, strict=True):
                moved = apply(pauli[p], moved, wire)
            outputs.append((state.conj() * moved).real.sum(1))
        return torch.stack(outputs, -1).to(weights.dtype)
