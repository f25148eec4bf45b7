"""The simulator beside 3GPP's large-scale calibration: a table, and docs/images/calibration.png. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from qtilt.rl import Network
from timing import print_table

ROOT = Path(__file__).resolve().parents[1]
SCENARIOS = {"uma": ("UMa", "tab:blue"), "umi": ("UMi", "tab:orange")}
FIGURES = {"coupling_loss_db": ("Coupling loss", (60, 165)), "sinr_db": ("SINR", (-20, 30))}

reported = pd.read_csv(ROOT / "tests/rl/radio/r1-165974.csv")
results = {scenario: Network.calibration(scenario).measure() for scenario in SCENARIOS}
figure, panels = plt.subplots(2, 2, figsize=(9, 5.6), sharey=True, sharex="col", layout="constrained")
columns = {}
for panel, ((scenario, name), rows) in zip(panels.flat, reported.groupby(["scenario", "figure"]), strict=True):
    (label, colour), (title, span), values = SCENARIOS[scenario], FIGURES[name], getattr(results[scenario], name)
    rows, shares = rows.sort_values("percentile"), np.linspace(0.2, 99.8, 300)
    panel.plot(np.percentile(values, shares), shares, color=colour, label="qtilt")
    spread = [rows["mean"] - rows["low"], rows["high"] - rows["mean"]]
    panel.errorbar(
        rows["mean"], rows["percentile"], xerr=spread, fmt="k.", capsize=3, label="21 companies: mean, range"
    )
    panel.set(title=f"{label} at 6 GHz: {title}, dB", xlim=span, ylim=(0, 100))
    panel.grid(alpha=0.3)
    columns[f"{label} {title}"] = [
        f"{np.percentile(values, row.percentile):.1f} ({row.low} to {row.high})" for row in rows.itertuples()
    ]
figure.supylabel("Users below this value, %", fontsize="medium")
panels[0, 0].legend(loc="upper left")
figure.savefig(ROOT / "docs/images/calibration.png", dpi=100)
print_table(["percentile", *columns], zip(sorted(set(reported["percentile"])), *columns.values(), strict=True))
