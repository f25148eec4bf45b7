"""A panel: a column of ten TR 38.901 elements, half a wavelength apart, whose beam is steered electrically."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

ELEMENTS = 10
ArrayPattern = tuple[np.float32, ...]
"""With c = cos(pi / 2 * (sin(elevation) - sin(tilt))), the power gain is (p0 c + p1 c^3 + ... + p4 c^9)^2 + p5 c^8."""


def element_gain_dbi(elevation: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """TR 38.901 table 7.3-1, at radians off the panel's normal."""
    return 8 - np.minimum(12 / float(np.radians(65)) ** 2 * (elevation * elevation + azimuth * azimuth), 30)


def _pattern(amplitude: Chebyshev, filling: float) -> ArrayPattern:
    """Scaled to radiate what one element does, the share `filling` of it in a broad lobe that fills the nulls."""
    c = np.cos(np.linspace(0, np.pi, 64, endpoint=False))
    odd_powers = amplitude.convert(kind=Polynomial).coef[1::2] * np.sqrt((1 - filling) / np.mean(amplitude(c) ** 2))
    return tuple(np.array([*odd_powers, filling / np.mean(c**8)], np.float32))


UNIFORM_ARRAY = _pattern(Chebyshev.basis(ELEMENTS).deriv(), 0)
"""Equal weights, as in 3GPP's calibration: sin(10 a) / sin(a), with side lobes at -13 dB and perfect nulls."""

_TAPER = np.cosh(np.arccosh(10) / (ELEMENTS - 1))
SHAPED_ARRAY = _pattern(Chebyshev.basis(ELEMENTS - 1, domain=[-1 / _TAPER, 1 / _TAPER]), 0.08)
"""Like panels in the field: a 20 dB Dolph-Chebyshev taper, and filled nulls that no tilt can hide a neighbour in."""
