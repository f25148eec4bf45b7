"""Where the results came from: the data, the agent, and the settings, versions and devices."""

from collections import Counter
from collections.abc import Iterator

import yaml

from .. import layout
from ..evidence import Evidence, counted
from .charts import PALE, PALETTE, axis, bars, chart, rows, series
from .page import Block, Listing, Table, Text

_MOST_FEATURES, _MOST_CURVE_POINTS = 30, 400
_CURVES = {"reward": "Mean reward of a transition, while exploring", "loss": "Loss"}


def outline(evidence: Evidence) -> str:
    experiment, data = evidence.manifest["experiment"], evidence.data
    if data and not data["task"]:
        subject = f"Predicting {data['label']} from a table"
    else:
        subject = f"Task: {experiment['task']['name']} · {experiment['agent']['algorithm'].upper()} agent"
    trials = [counted(len(evidence.records), "trial")] if evidence.records else []
    return " · ".join([subject, *trials, f"begun {evidence.manifest['created'][:10]}"])


def data(evidence: Evidence) -> Iterator[Block]:
    if not (found := evidence.data):
        return
    train, validation, test = (found["rows"][part] for part in ("train", "validation", "test"))
    crossed = f" Designs were compared by {found['folds']}-fold cross-validation." if found["folds"] else ""
    yield Text(
        f"The label is {found['label']}. Rows were split {found['split']}: {train:,} for training, {validation:,} for "
        f"validation and {test:,} for the test.{crossed} {' '.join(found['notes'])}"
    )
    scores = found["feature_scores"]
    names = sorted(scores, key=lambda name: -scores[name])[:_MOST_FEATURES]
    places = [f"{place}. {name if len(name) < 40 else name[:38] + '…'}" for place, name in enumerate(names, 1)]
    yield chart(
        "Feature scores",
        [bars(places, [scores[name] for name in names], PALETTE[2], hovertext=names, hoverinfo="x+text")],
        f"How far each alone separates the classes on training rows: the top {len(names)} of {len(scores):,}.",
        half=True,
        xaxis=axis("ANOVA F score"),
        **rows(places, 17),
    )
    shares = zip(found["classes"], found["class_shares"], strict=True)
    yield Table("Classes", [{"Class": name, "Share of test rows": f"{share:.1%}"} for name, share in shares], half=True)


def agent(evidence: Evidence) -> Iterator[Block]:
    if not evidence.run.store.list(layout.AGENT):
        return
    curve = evidence.run.learning_curve
    for column, title in _CURVES.items():
        if column in curve and len(known := curve.dropna(subset=[column])):
            smooth = known[column].rolling(max(1, len(known) // 12), center=True, min_periods=1).mean()
            shown = slice(None, None, 1 + len(known) // _MOST_CURVE_POINTS)
            x, faint = known["transitions"].iloc[shown], {"color": PALE, "width": 1}
            raw = series(x, known[column].iloc[shown], PALE, "lines" if len(known) > 1 else "markers", line=faint)
            traces = [
                trace | {"hoverinfo": "x+y"} for trace in (raw, series(x, smooth.iloc[shown], PALETTE[2], "lines"))
            ]
            yield chart(title, traces, half=True, height=260, xaxis=axis("transitions"), yaxis=axis())


def provenance(evidence: Evidence) -> Iterator[Block]:
    manifest, records = evidence.manifest, evidence.records
    facts = {f"Stage: {stage}": f"{each['seconds']:,.0f} s" for stage, each in manifest["stages"].items()}
    if cluster := manifest.get("cluster"):
        facts["Cluster"] = ", ".join(counted(cluster[f"{part.lower()}s"], part) for part in ("node", "CPU", "GPU"))
    if records:
        facts["Trials"] = _tally(Counter(record.status for record in records))
        facts["Devices of the trials"] = _tally(Counter(f"on {record.device}" for record in records if record.device))
        facts["QNN engine"] = manifest["experiment"]["search"]["engine"]
    facts["Seed"] = str(manifest["experiment"]["seed"])
    note = "Times are those of classical simulation, and say nothing of quantum hardware."
    yield Table("The run", [{"Part": key, "": value} for key, value in facts.items()], note, half=True)
    yield Table("Versions", [{"Library": name, "": each} for name, each in manifest["versions"].items()], half=True)
    if errors := Counter(record.error for record in records if record.error):
        lines = [{"Error": error, "Trials": count} for error, count in errors.most_common(20)]
        yield Table("Failed trials", lines, folded=True)
    yield Listing(
        "Settings", yaml.safe_dump(manifest["experiment"], sort_keys=False, allow_unicode=True, default_flow_style=None)
    )


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.most_common())
