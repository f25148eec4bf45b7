"""The data of coverage maps: the best signal in the street, without shadowing, on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .kpis import NOISE_RSRP_DBM
from .links import build_links
from .network import Network
from .service import Service
from .traffic import reach_m, street_users

_MARGIN = 1.3  # of the distance that a cell's traffic reaches
_NEAR_CELLS = 12


@dataclass(frozen=True, eq=False)
class CoverageMap:
    """Grids are (north, east), and NaN far from every cell. With several carriers each point shows the strongest."""

    east_m: np.ndarray
    north_m: np.ndarray
    rsrp_dbm: np.ndarray
    sinr_db: np.ndarray
    cell_positions_m: np.ndarray
    """(cells, 2): east and north."""
    azimuths: np.ndarray
    tilts: np.ndarray


def coverage_maps(net: Network, settings: Sequence[ArrayLike], pixels: int = 120) -> list[CoverageMap]:
    """A map for each setting of the tilts, all on one grid with `pixels` points along its longer side."""
    layout, all_tilts = net.layout, [net.checked_tilts(tilts) for tilts in settings]
    radius = _MARGIN * reach_m(layout)
    low, high = layout.positions.min(axis=0) - radius.max(), layout.positions.max(axis=0) + radius.max()
    step = (high - low).max() / pixels
    east, north = (np.arange(start + step / 2, stop, step) for start, stop in zip(low, high, strict=True))
    points = np.stack(np.meshgrid(east, north), axis=-1).reshape(-1, 2)
    rsrp, sinr = np.full((2, len(all_tilts), len(points)), np.nan, np.float32)
    for mhz, cells in layout.carriers.items():
        distances, nearest = KDTree(layout.positions[cells]).query(points, min(len(cells), _NEAR_CELLS))
        in_reach = distances < np.maximum(radius[cells[nearest]], step)
        near = np.flatnonzero(in_reach.reshape(len(points), -1).any(axis=1))
        links = build_links(layout, street_users(points[near], mhz), None)
        for index, tilts in enumerate(all_tilts):
            service = Service(links, tilts, layout.mechanical_tilts).attach()
            level = service.snr_db() + NOISE_RSRP_DBM
            stronger = ~(rsrp[index, near] >= level)
            rsrp[index, near[stronger]], sinr[index, near[stronger]] = level[stronger], service.sinr_db()[stronger]
    rsrp, sinr = (grids.reshape(-1, len(north), len(east)) for grids in (rsrp, sinr))
    return [
        CoverageMap(east, north, rsrp[index], sinr[index], layout.positions, layout.azimuths, tilts)
        for index, tilts in enumerate(all_tilts)
    ]
