"""The quantum-kernel support vector machine."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from ..core import TrainingCallback
from ..core.devices import choose_device
from ..core.estimator import (
    Floats,
    Rows,
    SavableClassifier,
    interleave_classes,
    require_choice,
    require_count,
    require_positive,
    standardiser,
    svm_sharpness,
)
from .kernels import FeatureMap


class QSVC(SavableClassifier):
    """A support vector machine on the kernel |<x|z>|^2 of a `FeatureMap`. See docs/quantum-models.md.

    Args:
        feature_map, reps: "iqp" or "zz", and how often it repeats.
        C: The SVM's inverse regularisation.
        scale: Each feature's training range is mapped to RZ angles of +-`scale` * pi/2. Smaller is smoother. With None
            the features are the angles.
        max_rows: Past this it trains on a stratified sample.
        max_qubits: A table with more features is reduced to this many principal components.
        engine: What computes the states of an exact kernel: "fused" or "aer".
        shots, noise: If either is set, the kernel is sampled from the overlap circuit on Aer.
        device: "auto", "cpu" or "cuda".

    Attributes:
        support_angles_: (support vectors, qubits).
        dual_coef_, intercept_: (support vectors, pairs of classes) and (pairs of classes,).
        rows_used_: How many rows it trained on.
    """

    _saved = (
        *("projection_", "offset_", "support_angles_", "dual_coef_", "intercept_"),
        *("sharpness_", "rows_used_", "seed_", "device_"),
    )

    def __init__(
        self,
        feature_map: str = "iqp",
        reps: int = 1,
        C: float = 1.0,
        scale: float | None = 1.0,
        max_rows: int = 2000,
        max_qubits: int = 13,
        engine: str = "fused",
        shots: int | None = None,
        noise: Any = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.feature_map = feature_map
        self.reps = reps
        self.C = C
        self.scale = scale
        self.max_rows = max_rows
        self.max_qubits = max_qubits
        self.engine = engine
        self.shots = shots
        self.noise = noise
        self.device = device
        self.random_state = random_state

    def angles(self, X: ArrayLike) -> Floats:
        """(rows, qubits): what the feature map sees of X."""
        return self._rows(X) @ self.projection_ + self.offset_

    def _fit(self, training: Rows, validation: Rows | None, callback: TrainingCallback | None) -> None:
        require_positive("C", self.C)
        require_choice("engine", self.engine, ("fused", "aer"))
        require_count("max_rows", self.max_rows, len(self.classes_))
        require_count("max_qubits", self.max_qubits)
        rng = self._generator()
        self.seed_ = int(rng.integers(2**31))
        rows = interleave_classes(training[1], rng)[: self.max_rows]
        x, codes = training[0][rows], training[1][rows]
        self._fit_angles(x)
        angles = x @ self.projection_ + self.offset_
        kernel, self.device_ = self._kernel(angles, None)
        svm: Any = SVC(kernel="precomputed", C=self.C).fit(kernel, codes)
        self.support_angles_, self.intercept_ = angles[svm.support_], svm.intercept_
        self.dual_coef_ = _duals_by_pair(svm.dual_coef_, codes[svm.support_])
        self.sharpness_ = svm_sharpness(svm, kernel, codes)
        self.rows_used_ = len(rows)
        components = self.projection_.size if x.shape[1] > angles.shape[1] else 0
        self.num_parameters_ = self.support_angles_.size + svm.dual_coef_.size + self.intercept_.size + components

    def _fit_angles(self, x: Floats) -> None:
        self.projection_: Floats = np.eye(x.shape[1])
        self.offset_: Floats = np.zeros(x.shape[1])
        if self.scale is None:
            return
        require_positive("scale", self.scale)
        if x.shape[1] > self.max_qubits:
            mean, deviation = standardiser(x)
            pca = PCA(min(self.max_qubits, len(x)), svd_solver="full").fit((x - mean) / deviation)
            self.projection_ = (np.asarray(pca.components_) / deviation).T
        projected = x @ self.projection_
        low, high = projected.min(axis=0), projected.max(axis=0)
        # "zz" doubles its angles, and its pair terms are products of distances from pi.
        centre, width = (np.pi, np.pi / 2) if self.feature_map == "zz" else (0, np.pi)
        stretch = self.scale * width / np.where(high > low, high - low, np.inf)
        self.projection_, self.offset_ = self.projection_ * stretch, centre - stretch * (low + high) / 2

    def _kernel(self, x: Floats, z: Floats | None) -> tuple[Floats, str]:
        """The kernel, and the device that computed it."""
        feature_map = FeatureMap(self.feature_map, self.reps)
        exact = self.shots is None and self.noise is None
        if exact and self.engine == "fused":
            device = choose_device(self.device)
            return feature_map.kernel(x, z, device), device
        from .aer_simulator import Simulator

        simulator = Simulator(x.shape[1], self.device, self.shots, self.noise, self.seed_)
        if exact:
            return feature_map.kernel(x, z, simulator), simulator.device
        kernel = feature_map.sampled_kernel(x, z, simulator)
        if z is None:
            # Sampling leaves negative eigenvalues, on which the SVM's problem is not convex.
            values, vectors = np.linalg.eigh(kernel)
            kernel = vectors * values.clip(0) @ vectors.T
        return kernel, simulator.device

    def _logits(self, x: Floats) -> Floats:
        angles = x @ self.projection_ + self.offset_
        blocks = np.array_split(angles, -(-len(x) // 8192))
        duels = np.concatenate([self._kernel(block, self.support_angles_)[0] @ self.dual_coef_ for block in blocks])
        duels += self.intercept_
        if len(self.classes_) == 2:
            return self.sharpness_ * duels
        # As in scikit-learn: a vote for each duel won, and the margins break ties.
        one_hot = np.eye(len(self.classes_))
        first, second = (one_hot[side] for side in np.triu_indices(len(one_hot), 1))
        votes, margins = (duels >= 0) @ first + (duels < 0) @ second, duels @ (first - second)
        return self.sharpness_ * (votes + margins / (3 * (np.abs(margins) + 1)))


def _duals_by_pair(duals: Floats, codes: Any) -> Floats:
    """Unpack libsvm's layout, in which a support vector has a coefficient for each class but its own."""
    pairs = combinations(range(len(duals) + 1), 2)
    return np.stack([duals[j - 1] * (codes == i) + duals[i] * (codes == j) for i, j in pairs], axis=1)
