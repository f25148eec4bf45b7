"""Users attached to cells at some tilts: the state that the kernels work on."""

import numpy as np

from .kernels import SERVICE, array_gain, serve, trial_gains
from .links import Links

_FAR_SINE = 0.005  # distant users lie just under the horizon


def beam_sines(tilts: np.ndarray) -> np.ndarray:
    return np.sin(np.radians(tilts)).astype(np.float32)


class Service:
    def __init__(self, links: Links, tilts: np.ndarray, mechanical_tilts: np.ndarray) -> None:
        self.links = links
        self.beams = beam_sines(tilts)
        self.users = np.zeros(len(links.far.gain), SERVICE)
        self.counts = np.zeros(len(tilts), np.int64)
        self._far_beams = np.zeros(len(self.users), np.float32)
        if links.far.weights.size:
            at_horizon = array_gain.py_func(_FAR_SINE - beam_sines(tilts + mechanical_tilts), tuple(links.array))
            by_region = np.bincount(links.far.region, at_horizon) / np.bincount(links.far.region)
            self._far_beams = links.far.weights @ by_region.astype(np.float32)
        serve(links, self.beams, self._far_beams, np.arange(len(self.users)), self.users, self.counts)

    def snr_db(self) -> np.ndarray:
        return 10 * np.log10(self.per_user("signal"))

    def sinr_db(self) -> np.ndarray:
        return 10 * np.log10(self.per_user("signal") / self.per_user("interference"))

    def per_user(self, field: str) -> np.ndarray:
        """A field of `SERVICE`, in the users' own order."""
        return self.users[field].ravel()[self.links.slots]

    def gains(self, cells: np.ndarray, tilts: np.ndarray, activity: float) -> np.ndarray:
        """The change in utility if one of `cells` alone took one of its `tilts` (cells, trials)."""
        totals = trial_gains(self.links, self.users, self.counts, activity, self.beams, cells, beam_sines(tilts))
        return totals / len(self.links.slots)

    def move(self, cell: int, tilt: float) -> None:
        """Tilt one cell, and attach anew only the users who hear it."""
        links = self.links
        self.beams[cell] = np.sin(np.radians(tilt))
        tiles = links.tile[links.by_cell[links.cell_starts[cell] : links.cell_starts[cell + 1]]]
        serve(links, self.beams, self._far_beams, tiles, self.users, self.counts)
