"""Finished trials, each durable in the store before it is reported.

Trial n is `trials/<n // 50>/<n>.json`. A full folder is also written as one file, `trials/pages/<n // 50>.json`, so
that opening a long run takes few requests.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core import InputError
from ..storage import Store

_PAGE = 50

Origin = Literal["sampled", "yardstick", "named", "control"]
Status = Literal["complete", "pruned", "failed"]


@dataclass(frozen=True)
class TrialRecord:
    trial: int
    """Trials are numbered as they finish."""
    family: str
    design: str
    options: dict[str, Any]
    origin: Origin
    status: Status
    clock: float
    """Seconds that the sweep had run, over all its drivers."""
    seconds: float = 0.0
    """Seconds that the worker spent."""
    parameters: int | None = None
    validation_accuracy: float | None = None
    """For a pruned trial, when it was stopped."""
    device: str | None = None
    rungs: list[tuple[int, float]] = field(default_factory=list)
    """Percent of the budget, and validation accuracy there."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    """Sampled `TrainingStep`s of the first fold."""
    restarts: list[dict[str, Any]] = field(default_factory=list)
    """Each restart's fate, in the first fold."""
    error: str | None = None


class TrialLog:
    def __init__(self, run: Store) -> None:
        self._store = run.child("trials")
        self.records: list[TrialRecord] = []
        self._sealed = 0
        self.refresh()

    def refresh(self) -> None:
        """Read what has been added since the last look."""
        pages = self._store.list("pages")[self._sealed :]
        del self.records[self._sealed * _PAGE :]
        for page in self._read(pages):
            self.records += [TrialRecord(**record) for record in page]
        self._sealed += len(pages)
        while len(self.records) % _PAGE == 0 and (keys := self._store.list(f"{len(self.records) // _PAGE:04}")):
            self.records += [TrialRecord(**record) for record in self._read(keys)]

    def append(self, record: TrialRecord) -> None:
        self._store.write(f"{record.trial // _PAGE:04}/{record.trial:06}.json", json.dumps(vars(record)).encode())
        self.records.append(record)
        while self._sealed < len(self.records) // _PAGE:
            page = self.records[self._sealed * _PAGE :][:_PAGE]
            self._store.write(f"pages/{self._sealed:04}.json", json.dumps([vars(each) for each in page]).encode())
            self._sealed += 1

    def _read(self, keys: list[str]) -> list[Any]:
        values = []
        for key, data in zip(keys, self._store.read_many(keys), strict=True):
            try:
                values.append(json.loads(data))
            except ValueError:
                raise InputError(f"{self._store.locate(key)} is damaged; restore it or start a new run") from None
        return values
