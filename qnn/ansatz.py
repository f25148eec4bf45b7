"""The 19 circuits of Sim, Johnson and Aspuru-Guzik (2019), Adv. Quantum Technol. 2, 1900070, and the F12 filter."""

from collections.abc import Callable, Iterator, Sequence

Placed = tuple[str, tuple[int, ...]]
"""A gate's name and its wires, control first."""


def _ring(n: int) -> list[tuple[int, ...]]:
    return [(q, (q + 1) % n) for q in reversed(range(n))] if n > 1 else []


def _chain(n: int) -> list[tuple[int, ...]]:
    return [(q, q - 1) for q in range(n - 1, 0, -1)]


PATTERNS: dict[str, Callable[[int], list[tuple[int, ...]]]] = {
    "each": lambda n: [(q,) for q in range(n)],
    "inner": lambda n: [(q,) for q in range(1, n - 1)],
    "chain": _chain,
    "loop": lambda n: _chain(n) + [(0, n - 1)] * (n > 2),  # on two qubits a second CZ would undo the first
    "even": lambda n: [(q + 1, q) for q in range(0, n - 1, 2)],
    "odd": lambda n: [(q + 1, q) for q in range(1, n - 1, 2)],
    "ring": _ring,
    "ring_back": lambda n: [((q - 1) % n, (q - 2) % n) for q in range(n)] if n > 1 else [],
    "all": lambda n: [(c, t) for c in reversed(range(n)) for t in reversed(range(n)) if c != t],
}
"""Where a step's gates stand on n qubits."""

LAYERS = {
    1: "rx,rz:each",
    2: "rx,rz:each cx:chain",
    3: "rx,rz:each crz:chain",
    4: "rx,rz:each crx:chain",
    5: "rx,rz:each crz:all rx,rz:each",
    6: "rx,rz:each crx:all rx,rz:each",
    7: "rx,rz:each crz:even rx,rz:each crz:odd",
    8: "rx,rz:each crx:even rx,rz:each crx:odd",
    9: "h:each cz:chain rx:each",
    10: "cz:loop ry:each",
    11: "ry,rz:each cx:even ry,rz:inner cx:odd",
    12: "ry,rz:each cz:even ry,rz:inner cz:odd",
    13: "ry:each crz:ring ry:each crz:ring_back",
    14: "ry:each crx:ring ry:each crx:ring_back",
    15: "ry:each cx:ring ry:each cx:ring_back",
    16: "rx,rz:each crz:even crz:odd",
    17: "rx,rz:each crx:even crx:odd",
    18: "rx,rz:each crz:ring",
    19: "rx,rz:each crx:ring",
}
"""One layer of each circuit, as steps `gates:pattern`."""

PROLOGUES = {10: "ry:each"}
"""Steps that run once, before the first layer."""


def place(steps: str, wires: Sequence[int]) -> Iterator[Placed]:
    """The gates of `steps` on a register of `wires`."""
    for step in steps.split():
        names, pattern = step.split(":")
        for positions in PATTERNS[pattern](len(wires)):
            for name in names.split(","):
                yield name, tuple(wires[q] for q in positions)


def f12_filter(a: int, b: int, c: int) -> Iterator[Placed]:
    """Fold qubit c into a and b, with 14 weights. A reconstruction: the study does not publish its gates."""
    yield from place("rz,rx:each", (a, b, c))
    yield from ((name, (c, target)) for target in (a, b) for name in ("crz", "crx"))
    yield from place("rx,rz:each", (a, b))
