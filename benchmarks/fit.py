"""Whole fits on simulated tilt decisions: the time to reach a peer's test accuracy, and the 26-qubit design.

    python benchmarks/fit.py [mlp vqc jax wide]

Each peer trains once. Our model then trains with budgets that double until its mean accuracy over three seeds is as
high, and the time is that of one fit at that budget. Compiling is left out on both sides.
"""

import sys
import warnings

import numpy as np
from qtilt.baselines import LogisticClassifier, MLPClassifier
from qtilt.qnn import QNNClassifier
from qtilt.rl import NetworkSettings, draw_network
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import StandardScaler
from timing import duration, load_reference, once, print_table, ratio


def tilt_task(features, rows):
    """(x, y, x_test, y_test): a cell's best KPIs, standardised, and whether up beats down. Split by network."""
    rng = np.random.default_rng(0)

    def sample(seeds, count):
        networks = [draw_network(NetworkSettings(), seed) for seed in seeds]
        rounds = -(-count // sum(net.num_cells for net in networks))
        states = [(net, net.random_tilts(rng)) for _ in range(rounds) for net in networks]
        gains = np.concatenate([net.move_gains(tilts) for net, tilts in states])[:count]
        return np.concatenate([net.measure(tilts).kpis for net, tilts in states])[:count], gains[:, 2] > gains[:, 0]

    (x, y), (x_test, y_test) = sample(range(20), rows), sample(range(20, 30), 4000)
    scaler, best = StandardScaler().fit(x), SelectKBest(k=features).fit(x, y)
    x, x_test = (best.transform(scaler.transform(part)).astype(float) for part in (x, x_test))
    return x, y.astype(int), x_test, y_test.astype(int)


def race(name, peer_seconds, peer_accuracy, model, task):
    model.set_params(steps=2).fit(*task[:2])
    for steps in 10 * 2 ** np.arange(11):
        times, accuracies = [], []
        for seed in range(3):
            model.set_params(steps=steps, random_state=seed)
            times.append(once(lambda: model.fit(*task[:2]))[0])
            accuracies.append(model.score(*task[2:]))
        if reached := np.mean(accuracies) >= peer_accuracy:
            break
    ours = np.median(times)
    verdict = ratio(peer_seconds / ours) if reached else "not reached"
    return name, f"{peer_accuracy:.1%}", duration(peer_seconds), f"{np.mean(accuracies):.1%}", duration(ours), verdict


def against_scikit_learn():
    for rows in (1000, 30_000):
        x, y, x_test, y_test = task = tilt_task(26, rows)
        peer = neural_network.MLPClassifier(early_stopping=rows > 1000, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds, _ = once(lambda peer=peer, x=x, y=y: peer.fit(x, y))
        name = f"scikit-learn MLP, 100 units, {rows:,} rows"
        yield race(name, seconds, peer.score(x_test, y_test), MLPClassifier(device="cpu"), task)


def against_vqc():
    """The same circuit and angles as ours. VQC's stock ZZ feature map would score lower."""
    from qiskit import QuantumCircuit
    from qiskit.circuit import ParameterVector
    from qiskit_machine_learning.algorithms import VQC
    from qiskit_machine_learning.optimizers import COBYLA

    x, y, x_test, y_test = task = tilt_task(4, 200)
    model = QNNClassifier("angle", ansatz=2, layers=2, device="cpu")
    design = model.design_for(4, 2)
    encoding = QuantumCircuit(4)
    for wire, angle in enumerate(ParameterVector("x", 4)):
        encoding.ry(np.pi / 2 + 0.3 * angle, wire)
    ansatz = design.to_qiskit(np.zeros(4), ParameterVector("w", design.num_weights))
    start = np.random.default_rng(0).uniform(0, 2 * np.pi, design.num_weights)
    peer = VQC(feature_map=encoding, ansatz=ansatz, optimizer=COBYLA(maxiter=100), initial_point=start)
    seconds, _ = once(lambda: peer.fit(x, y))
    name = "qiskit-machine-learning VQC, 4 qubits, 200 rows, 100 COBYLA steps"
    yield race(name, seconds, peer.score(x_test, y_test), model, task)


def against_jax(steps=500, batch=256):
    """4L-HEA under a trained scale and bias, as one compiled Adam step on batches like ours."""
    import jax
    import jax.numpy as jnp
    import tensorcircuit as tc
    from jax.example_libraries.optimizers import adam

    tc.set_backend("jax")
    gates, count, _ = load_reference("peers").gates("4L-HEA")
    x, y, x_test, y_test = task = tilt_task(14, 4096)
    model = QNNClassifier(readout="first", batch_size=batch, device="cpu")
    angles, test_angles = (model.design_for(14, 2).angle_centres + 0.3 * part for part in (x, x_test))

    def layer(state, weights):
        circuit = tc.Circuit(7, inputs=state)
        for name, wires, index in gates[: len(gates) // 4]:
            getattr(circuit, name)(*wires, theta=weights[index])
        return circuit.state(), None

    def logit(point, row):
        circuit = tc.Circuit(7)
        for wire in range(7):
            circuit.ry(wire, theta=row[2 * wire]), circuit.phase(wire, theta=row[2 * wire + 1])
        state, _ = jax.lax.scan(layer, circuit.state(), point[:count].reshape(4, -1))
        return point[-2] * tc.Circuit(7, inputs=state).expectation_ps(z=[0]).real + point[-1]

    logits = jax.vmap(logit, (None, 0))
    begin, update, point_of = adam(lambda step: 0.025 * (1 + jnp.cos(jnp.pi * step / steps)))

    @jax.jit
    def advance(step, state, rows, labels):
        slope = jax.grad(lambda point: jax.nn.softplus((1 - 2 * labels) * logits(point, rows)).mean())
        return update(step, slope(point_of(state)), state)

    def train(steps):
        state = begin(jnp.append(np.random.default_rng(0).normal(0, 0.15, count), jnp.array([5.0, 0.0])))
        for step in range(steps):
            rows = slice(first := step * batch % len(x), first + batch)
            state = advance(step, state, angles[rows], y[rows])
        return jax.block_until_ready(point_of(state))

    train(2)
    seconds, point = once(lambda: train(steps))
    accuracy = float(np.mean((jax.jit(logits)(point, test_angles) > 0) == y_test))
    yield race(f"TensorCircuit on JAX, 4L-HEA, 4,096 rows, {steps} Adam steps", seconds, accuracy, model, task)


def wide():
    x, y, x_test, y_test = tilt_task(26, 4000)
    logistic = LogisticClassifier().fit(x, y).score(x_test, y_test)
    for layers, bases in [(1, "Z and X"), (1, "Z"), (2, "Z"), (3, "Z")]:
        outputs = 26 if bases == "Z" else 52
        model = QNNClassifier("angle", ansatz=2, layers=layers, min_outputs=outputs, device="cpu", random_state=0)
        seconds, _ = once(lambda model=model: model.fit(x, y))
        yield layers, bases, duration(seconds), "60 s", f"{model.score(x_test, y_test):.1%}", f"{logistic - 0.05:.1%}"


if __name__ == "__main__":
    races = {"mlp": against_scikit_learn, "vqc": against_vqc, "jax": against_jax}
    chosen = sys.argv[1:] or [*races, "wide"]
    results = (row for name in chosen if name in races for row in races[name]())
    print_table(["peer", "its accuracy", "its time", "our accuracy", "our time", "ratio"], results)
    if "wide" in chosen:
        print_table(["26 qubits, Circuit 2: layers", "read-outs", "fit", "goal", "accuracy", "goal"], wide())
