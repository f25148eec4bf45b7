"""The gate set, named as in Qiskit, and which gates of a circuit can reach its read-outs."""

from collections.abc import Sequence
from typing import NamedTuple

ROTATION_AXES = {"rx": "X", "ry": "Y", "rz": "Z", "p": "Z", "crx": "X", "crz": "Z"}
"""Gates that take an angle, and the axis about which each turns its last wire. The others are h, cx and cz."""


class Gate(NamedTuple):
    """A gate on `wires`, control first. Its angle is one weight, or one feature for a gate of the encoding."""

    name: str
    wires: tuple[int, ...]
    weight: int | None = None
    feature: int | None = None


class Observable(NamedTuple):
    """A Pauli string, such as `Observable("ZZ", (0, 3))`."""

    paulis: str
    wires: tuple[int, ...]


def prune(gates: Sequence[Gate], observables: Sequence[Observable], num_qubits: int) -> tuple[Gate, ...]:
    """The gates that can change an observable.

    Walks backwards with a spanning set of the Pauli strings that the observables can have become. A rotation matters
    only if it anticommutes with one of them, and its generator then joins the set. String k is bit k of `x` and `z`.
    """
    x, z, strings = [0] * num_qubits, [0] * num_qubits, 0

    def include(paulis: str, wires: Sequence[int]) -> None:
        nonlocal strings
        for pauli, wire in zip(paulis, wires, strict=True):
            x[wire] |= (pauli != "Z") << strings
            z[wire] |= (pauli != "X") << strings
        strings += 1

    for observable in observables:
        include(*observable)
    live = []
    for gate in reversed(gates):
        control, target = gate.wires[0], gate.wires[-1]
        if gate.name == "h":
            matters = x[target] | z[target]
            x[target], z[target] = z[target], x[target]
        elif gate.name == "cx":
            matters = x[control] | z[target]
            x[target], z[control] = x[target] ^ x[control], z[control] ^ z[target]
        elif gate.name == "cz":
            matters = x[control] | x[target]
            z[target], z[control] = z[target] ^ x[control], z[control] ^ x[target]
        else:
            axis = ROTATION_AXES[gate.name]
            matters = clashes = (z[target] if axis != "Z" else 0) ^ (x[target] if axis != "X" else 0)
            # A controlled rotation is two commuting ones: about the axis, and about Z times the axis.
            if control != target and clashes ^ x[control]:
                matters = True
                include("Z" + axis, gate.wires)
            if clashes:
                include(axis, (target,))
        if matters:
            live.append(gate)
    return tuple(reversed(live))
