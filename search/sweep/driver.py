"""The plan on Ray Tune."""

import logging
import tempfile
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from ...cluster import Cluster, limit_threads, redact, worker_device
from ...cluster.embedded import environment
from ...cluster.tasks import describe_failure
from ...core import Progress, QtiltError, Reporter
from ..candidate import Candidate, digest
from ..families import FAMILIES
from ..fitting import Fold, engine_options
from ..records import TrialLog, TrialRecord
from ..settings import SearchSettings
from .plan import Plan
from .pruning import BandedASHA
from .trial import Outcome, validate

_TUNE_ENVIRONMENT = {
    # The records in the store replace Tune's own logs and snapshots, whose cost grows with every trial.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a table even when told to be silent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}
_HOPELESS_FAILURES = 12

_log = logging.getLogger("ray.tune")


def run_sweep(
    plan: Plan,
    log: TrialLog,
    folds: list[Fold],
    settings: SearchSettings,
    seed: int,
    cluster: Cluster,
    report: Reporter,
) -> None:
    """Run trials until the plan is finished, adding each to the log."""
    shared = ray.put((folds, settings, seed))

    def trial(config: dict[str, Any]) -> None:
        _run_trial(config, *ray.get(shared))

    with tempfile.TemporaryDirectory(prefix="qtilt-tune-") as scratch, environment(_TUNE_ENVIRONMENT):
        tune.run(
            tune.with_resources(trial, lambda config: tune.PlacementGroupFactory([config["resources"]])),
            name="sweep",
            num_samples=-1,
            search_alg=_PlanSearcher(plan, cluster),
            scheduler=BandedASHA(log.records, settings.prune),
            callbacks=[_Recorder(plan, log, report)],
            max_concurrent_trials=cluster.max_concurrent(cluster.trial_resources(wants_gpu=True)),
            reuse_actors=True,
            max_failures=2,  # A worker can die for no fault of its trial. A trial's own error is not retried.
            raise_on_failed_trial=False,
            trial_name_creator=lambda trial: trial.config["design"],
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage_path=scratch,
            verbose=0,
        )


def _run_trial(config: dict[str, Any], folds: list[Fold], settings: SearchSettings, seed: int) -> None:
    candidate = Candidate(config["family"], config["options"])
    try:
        candidate.space.model_class()  # Loads the libraries whose threads are to be capped.
        limit_threads()
        outcome = validate(
            candidate,
            folds,
            int(digest(seed, candidate.key), 16) % 2**31,
            lambda partial: tune.report({"outcome": partial}),
            device=worker_device(),
            **engine_options(settings, candidate.family),
        )
    except Exception as error:
        _log.exception("Trial %s failed", config["design"])
        outcome = {"status": "failed", "error": describe_failure(error)}
    tune.report({"outcome": outcome, "done": True})


class _PlanSearcher(Searcher):
    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        super().__init__()
        self._plan, self._cluster = plan, cluster

    def suggest(self, trial_id: str) -> Any:
        if (proposal := self._plan.propose()) is None:
            return Searcher.FINISHED if self._plan.finished else None
        candidate, shape = proposal.candidate, self._plan.shape
        return {
            "family": candidate.family,
            "options": dict(candidate.options),
            "design": candidate.name(shape),
            "origin": proposal.origin,
            "resources": candidate.resources(shape, self._cluster),
        }

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The recorder tells the plan, once the result is durable."""


class _Recorder(tune.Callback):
    """Stores trials at the end of Tune's step. In the other hooks Tune would blame a store's error on the trial."""

    def __init__(self, plan: Plan, log: TrialLog, report: Reporter) -> None:
        self._plan, self._log, self._report = plan, log, report
        self._ended: list[tuple[dict[str, Any], Outcome]] = []
        self._best: dict[str, float] = {}
        self._failures_in_a_row = 0
        for record in log.records:
            self._note_best(record)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._plan.start_clock()

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._ended.append((trial.config, trial.last_result["outcome"]))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        reason = "its worker died three times: " + redact(" ".join((trial.get_error() or "").split()))[-600:]
        self._ended.append((trial.config, {"status": "failed", "error": reason}))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._show_progress()  # First too, since the reporter may end a driver that must write no more.
        while self._ended:
            self._store(*self._ended.pop(0))
            self._show_progress()

    def _show_progress(self) -> None:
        best = ", ".join(f"{name} {self._best[name]:.1%}" for name in FAMILIES if name in self._best)
        message = f"{len(self._log.records)} trials" + (f"; best {best}" if best else "")
        self._report(Progress("search", message, min(self._plan.share_done, 0.99) + 0.01 * self._plan.finished, 1))

    def _store(self, config: dict[str, Any], outcome: Outcome) -> None:
        identity = {name: config[name] for name in ("family", "design", "options", "origin")}
        record = TrialRecord(trial=len(self._log.records), clock=self._plan.clock, **identity, **outcome)
        self._log.append(record)
        self._plan.tell(record)
        self._note_best(record)
        _log.info("Trial %s %s: %s, %s", record.trial, record.design, record.status, record.validation_accuracy)
        self._failures_in_a_row = self._failures_in_a_row + 1 if record.error else 0
        if record.error:
            self._report(Progress("search", f"Trial {record.trial} ({record.design}) failed: {record.error}"))
        if self._failures_in_a_row == _HOPELESS_FAILURES:
            raise QtiltError(f"{_HOPELESS_FAILURES} trials in a row failed, the last with: {record.error}")

    def _note_best(self, record: TrialRecord) -> None:
        if record.status == "complete":
            self._best[record.family] = max(self._best.get(record.family, 0), record.validation_accuracy or 0)
