import numpy as np
import pandas as pd
import pytest
from qtilt.search.data import DataSettings, load_table_data


@pytest.fixture
def kpis():
    """300 independent rows whose label follows two of three features, with noise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)).round(4), columns=["load", "sinr", "overlap"])
    table["label"] = np.where(table["load"] + table["sinr"] + rng.normal(size=300) > 0, "up", "down")
    return table


@pytest.fixture
def load(tmp_path):
    """Save tables as CSV, and load them as a user would."""

    def save_and_load(table, test=None, seed=0, **settings):
        table.to_csv(tmp_path / "kpis.csv", index=False)
        if test is not None:
            test.to_csv(tmp_path / "held.csv", index=False)
            settings["test_path"] = tmp_path / "held.csv"
        return load_table_data(DataSettings(**{"path": tmp_path / "kpis.csv", "label": "label"} | settings), seed)

    return save_and_load
