"""Arguments that several commands share, and the experiment that they describe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.errors import InputError

if TYPE_CHECKING:
    from ..search import Experiment

Source = Annotated[
    str | None,
    Argument(metavar="[EXPERIMENT]", help="A preset (quick, default, paper, bitrate, gpu), a YAML file or a run."),
]
RunLocation = Annotated[str, Argument(metavar="RUN", help="The run's folder or s3:// URL, such as runs/quick.")]
Storage = Annotated[str | None, Option(metavar="PLACE", help="A folder or s3://bucket/prefix.  [default: runs]")]
Name = Annotated[str | None, Option(help="The run's name. The same name again resumes it.")]
Address = Annotated[str | None, Option(help="A Ray cluster to join: auto or HOST:PORT.  [default: a private Ray]")]
Sets = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting: search.trials=400.")]
Data = Annotated[str | None, Option(metavar="FILE", help="Search on your own table: CSV, TSV, xlsx or Parquet.")]
TestData = Annotated[str | None, Option(metavar="FILE", help="Test rows. Otherwise they are split off the table.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column to predict; -1 is the last.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Rows that share this stay on one side of a split.")]
Time = Annotated[str | None, Option(metavar="COLUMN", help="Split by time: the latest rows are the test rows.")]


def parse_sets(sets: list[str] | None) -> dict[str, Any]:
    from ..search.experiment_file import parse_value

    settings = {}
    for pair in sets or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair}: expected KEY=VALUE, such as search.trials=400")
        settings[key.strip()] = parse_value(value, f"--set {key}")
    return settings


def experiment_from(source: str | None, sets: list[str] | None, **given: str | None) -> Experiment:
    """`given` holds the options that were typed, under the names of their settings."""
    if source is None and given.get("path") is None:
        raise InputError("name an experiment, as in `qtilt run quick`, or a table with --data")
    from ..search.experiment import PRESETS, Experiment, name_from

    source, table = source or "default", given.get("path")
    settings: dict[str, Any] = {"name": name_from(table)} if table and source in PRESETS else {}
    settings |= parse_sets(sets)
    for option, value in given.items():
        if value is not None:
            settings[option if option in Experiment.model_fields else f"data.{option}"] = value
    return Experiment.load(source, settings)
