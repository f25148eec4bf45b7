"""A sweep written plainly with Ray Tune, Optuna and Aer, and the time that qtilt takes to match its best QNN.

    python benchmarks/plain_sweep.py RUN [--minutes 5]

Both search a finished tilt run's trajectories, on the same split. The plain sweep follows the study: dense encoding,
Circuit 2 or 5, COBYLA on a small balanced sample, and Aer batched over rows. It has our angles and trained head.
"""

import argparse
import tempfile
import time

import numpy as np
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qtilt.cluster import connect
from qtilt.cluster.embedded import environment
from qtilt.qnn import Design
from qtilt.search import Experiment, Run
from qtilt.search.data import FeatureSelector, balanced_subsample, load_table_data
from qtilt.search.fitting import trial_folds
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from timing import duration, print_table, ratio

TRAINING_ROWS, VALIDATION_ROWS, STEPS = 128, 2000, 150


def plain_trial(config, fold):
    design = Design(config["features"], ansatz=config["ansatz"], layers=config["layers"])
    inputs, weights = ParameterVector("x", design.features), ParameterVector("w", design.num_weights)
    circuit, qubits = design.to_qiskit(inputs, weights), design.num_qubits
    for qubit in range(qubits):
        circuit.save_expectation_value(SparsePauliOp("Z"), [qubit], label=str(qubit))
    simulator = AerSimulator(method="statevector", precision="single", max_parallel_threads=1)
    select = FeatureSelector("top", design.features).fit(*fold.train)

    def read_outs(values, rows):
        angles = design.angle_centres + 0.3 * select.transform(rows.x).astype(float)
        binds = [dict(zip(inputs, angles.T, strict=True))]
        result = simulator.run(circuit.assign_parameters({weights: values}), parameter_binds=binds, shots=1).result()
        return np.array([[result.data(row)[str(qubit)] for qubit in range(qubits)] for row in range(len(angles))])

    train = fold.train.take(balanced_subsample(fold.train.y, TRAINING_ROWS, 0))

    def head_for(values):
        outputs = read_outs(values, train)
        head = LogisticRegression(C=100).fit(outputs, train.y)
        return head, -head.predict_log_proba(outputs)[np.arange(len(train.y)), train.y].mean()

    start = np.random.default_rng(0).normal(0, 0.3, design.num_weights)
    best = minimize(lambda values: head_for(values)[1], start, method="COBYLA", options={"maxiter": STEPS}).x
    validation = fold.validation.take(slice(VALIDATION_ROWS))
    return {"accuracy": head_for(best)[0].score(read_outs(best, validation), validation.y), "at": time.time()}


def plain_sweep(fold, minutes):
    """Its best accuracy, when that was first reached, its whole time, and how many trials it finished."""
    space = {"features": tune.randint(4, 19), "ansatz": tune.choice([2, 5]), "layers": tune.randint(1, 5)}
    started = time.time()
    with connect(), tempfile.TemporaryDirectory() as folder, environment({"RAY_AIR_NEW_OUTPUT": "0"}):
        trials = tune.run(
            tune.with_parameters(plain_trial, fold=fold),
            config=space,
            search_alg=OptunaSearch(metric="accuracy", mode="max", seed=0),
            num_samples=-1,
            time_budget_s=60 * minutes,
            max_concurrent_trials=2,
            reuse_actors=True,
            storage_path=folder,
            verbose=0,
        ).trials
    results = [trial.last_result for trial in trials if "accuracy" in trial.last_result]
    best = max(results, key=lambda result: (result["accuracy"], -result["at"]))
    return best["accuracy"], best["at"] - started, time.time() - started, len(results)


class Reached(Exception):
    pass


def time_to_reach(experiment, accuracy):
    """From the call, so with reading the table and starting Ray."""
    with tempfile.TemporaryDirectory() as folder:
        started, seen = time.time(), set()

        def watch(event):
            if event.stage == "search" and event.message not in seen:
                seen.add(event.message)
                qnns = Run.open(f"{folder}/run").trials.query("family == 'qnn' and status == 'complete'")
                if (best := qnns["validation_accuracy"].max()) >= accuracy:
                    raise Reached(time.time() - started, best)

        try:
            experiment.run(folder, progress=watch)
        except Reached as reached:
            return reached.args
    raise SystemExit(f"qtilt did not reach {accuracy:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", nargs="?", default="runs/quick")
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()
    table = {"path": Run.open(given.run).store.locate("trajectories"), "label": "greedy_action", "classes": "down,up"}
    experiment = Experiment().set({"data": table})
    fold = trial_folds(load_table_data(experiment.data, 0), experiment.search.max_rows, 0)[0]
    accuracy, first, whole, count = plain_sweep(fold, given.minutes)
    seconds, ours = time_to_reach(experiment, accuracy)
    plain = [f"{count} trials in {duration(whole)}", f"{accuracy:.1%} after {duration(first)}"]
    print_table(
        [
            "plain sweep",
            "its best",
            "qtilt's first QNN as good",
            "ratio to its best",
            "ratio to its whole time",
            "goal",
        ],
        [[*plain, f"{ours:.1%} after {duration(seconds)}", ratio(first / seconds), ratio(whole / seconds), "50x"]],
    )
