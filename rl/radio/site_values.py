"""Values that site lists spell in many ways: locks, powers, and frequencies or bands."""

import re

import numpy as np
import pandas as pd

from ...storage import column_key
from ...storage.columns import quoted
from .layout import FREQUENCY_RANGE_MHZ
from .site_columns import Fields

_YES, _NO = ("1", "1.0", "true", "yes", "y", "x", "locked"), ("0", "0.0", "false", "no", "n", "unlocked", "")
_BAND_MHZ = {
    1: 2100,
    2: 1900,
    3: 1800,
    4: 2100,
    5: 850,
    7: 2600,
    8: 900,
    12: 700,
    13: 750,
    20: 800,
    25: 1900,
    28: 700,
    38: 2600,
    40: 2300,
    41: 2500,
    42: 3500,
    48: 3600,
    66: 2100,
    71: 600,
    77: 3700,
    78: 3500,
    79: 4700,
}
"""Common 3GPP bands, by their usual downlink names."""


def read_powers(fields: Fields, notes: list[str]) -> np.ndarray:
    """dBm; NaN where the list gives none."""
    if found := fields.find("power"):
        if re.search(r"(power|pwr)(w|watts?)$", column_key(found[1])):
            return 30 + 10 * np.log10(fields.optional_numbers("power", 0.001, 3000))
        if "dbm" not in column_key(found[1]):
            notes.append(f"Column {quoted(found[1])} names no unit: read as dBm. Call it power_w if it holds watts.")
    return fields.optional_numbers("power", 0, 65)


def read_locks(fields: Fields) -> np.ndarray:
    if (found := fields.find("locked")) is None:
        return np.zeros(len(fields.frames[0]), bool)
    frame, column = found
    words = frame[column].astype("str").fillna("").str.strip().str.casefold()
    fields.refuse("locked", ~words.isin(_YES + _NO).to_numpy(), "is neither yes nor no; write one of them")
    return words.isin(_YES).to_numpy()


def read_frequencies(fields: Fields) -> np.ndarray:
    """MHz; NaN where the list gives none."""
    if (found := fields.find("frequency")) is None:
        return np.full(len(fields.frames[0]), np.nan)
    frame, column = found
    codes, labels = pd.factorize(frame[column])
    mhz = np.array([_megahertz(str(label), column_key(column)) for label in labels] + [np.nan])[codes]
    unreadable = (codes >= 0) & ~((mhz >= FREQUENCY_RANGE_MHZ[0]) & (mhz <= FREQUENCY_RANGE_MHZ[1]))
    fields.refuse("frequency", unreadable, "is no known frequency or band; write it as 1800, 3.5 GHz or n78")
    return mhz


def _megahertz(label: str, column: str) -> float:
    """Reads 1800, 3.5 GHz, n78, B3, L1800 and 5G NR 3500. NaN where the label holds no single frequency."""
    text = re.sub(r"(?<![\w.])[2-6]g(?![a-z])", "", label.casefold().replace(",", ".")).strip()
    numbers = re.findall(r"(?:^-)?\d+(?:\.\d+)?", text)
    if len(numbers) > 1:  # such as "B20 (800)"
        numbers = [number for number in numbers if float(number) >= FREQUENCY_RANGE_MHZ[0]]
    if len(numbers) != 1:
        return np.nan
    number = float(numbers[0])
    if "ghz" in text or ("ghz" in column and "mhz" not in text):
        return number * 1000
    if number < FREQUENCY_RANGE_MHZ[0] and (column == "band" or re.search(r"\b(n|b|band ?)\d", text)):
        return _BAND_MHZ.get(int(number), np.nan) if number.is_integer() else np.nan
    return number
