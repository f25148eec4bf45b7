"""What an agent is measured against: an operator's rule, the best single tilt, and a coordinate-ascent optimum."""

import numpy as np

from . import kpis as column
from .network import DOWN, KEEP, UP, Network

NEGLIGIBLE_GAIN = 5e-5
"""A change of utility times the number of cells: anything smaller is rounding."""


def rule_policy(kpis: np.ndarray) -> np.ndarray:
    """Tilt down a cell that overshoots or interferes, and up one that leaves its edge uncovered."""
    down = (kpis[:, column.OVERSHOOT] > 0.15) | (kpis[:, column.INTERFERENCE_CAUSED] > -1)
    up = (kpis[:, column.WEAK_COVERAGE] > 0.2) & (kpis[:, column.USERS_ABOVE_BEAM] > 0.5)
    return np.where(up, UP, np.where(down, DOWN, KEEP))


def best_single_tilt(net: Network) -> np.ndarray:
    """The tilts (cells,) of the one whole-degree setting for all cells, each within its limits, that does best."""
    settings = np.clip(_whole_degrees(net)[:, None], net.min_tilts, net.max_tilts)
    return max(settings, key=lambda tilts: net.measure(tilts).utility)


def optimum(net: Network, start: np.ndarray | None = None) -> np.ndarray:
    """Tilts (cells,) that no one cell can improve by any whole-degree setting. Starts from the best single tilt.

    It sees every user and all shadowing, which no policy does. It is a local optimum, not a bound.
    """
    tilts = np.array(best_single_tilt(net) if start is None else start, np.float64)
    choices = np.clip(_whole_degrees(net), net.min_tilts[:, None], net.max_tilts[:, None])
    cells, moved = np.arange(net.num_cells), True
    service = net.attach_users(tilts)
    while moved:
        moved = False
        for cell in cells:
            gains = service.gains(cells[cell : cell + 1], choices[cell : cell + 1], net.activity)[0]
            best = gains.argmax()
            if gains[best] * net.num_cells > NEGLIGIBLE_GAIN:
                tilts[cell], moved = choices[cell, best], True
                service.move(cell, tilts[cell])
    return tilts


def _whole_degrees(net: Network) -> np.ndarray:
    return np.arange(np.floor(net.min_tilts.min()), np.ceil(net.max_tilts.max()) + 1)
