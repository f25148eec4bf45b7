import numpy as np
import pytest
import torch
from qtilt.baselines import BoostedTrees, LogisticClassifier, MLPClassifier, RbfSVC
from qtilt.baselines.mlp import _activations, _backpropagate, _layers
from sklearn.datasets import load_wine, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def test_sizes():
    # The study's MLPs have 2,902 and 1,602 weights with two outputs. One logit saves 101 of them.
    assert [MLPClassifier().count_parameters(features, 2) for features in (26, 13)] == [2902 - 101, 1602 - 101]
    assert MLPClassifier((4, 3)).count_parameters(2, 3) == 12 + 15 + 12
    assert LogisticClassifier().count_parameters(26, 2) == 27
    x, y = make_moons(200, noise=0.2, random_state=0)
    assert BoostedTrees(max_leaf_nodes=2, max_iter=7).fit(x, y).num_parameters_ == 7 * 3
    support_vectors = len(SVC().fit(StandardScaler().fit_transform(x), y).support_)
    assert RbfSVC().fit(x, y).num_parameters_ == pytest.approx(support_vectors * 3 + 1, abs=3)


def test_wrappers_predict_as_scikit_learn_does():
    x, y = load_wine(return_X_y=True)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(x[::2], y[::2])
    ours = LogisticClassifier(C=0.1).fit(x[::2], y[::2])
    np.testing.assert_allclose(ours.predict_proba(x), logistic.predict_proba(x), atol=1e-6)
    svm = make_pipeline(StandardScaler(), SVC(C=3, gamma=0.2, break_ties=True)).fit(x[::2], y[::2])
    assert np.array_equal(RbfSVC(C=3, gamma=0.2).fit(x[::2], y[::2]).predict(x), svm.predict(x))


def test_svm_probabilities_are_not_taken_in_by_memorised_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 4)), rng.integers(2, size=300)
    model = RbfSVC(C=1000, gamma=2.0).fit(x, y)
    assert model.score(x, y) == 1
    assert np.abs(model.predict_proba(rng.normal(size=(300, 4))) - 0.5).mean() < 0.1


@pytest.mark.parametrize("widths", [(5, 1), (5, 7, 1), (5, 7, 4, 3)])
def test_mlp_gradient_equals_autograds(widths):
    torch.manual_seed(0)
    size = MLPClassifier(widths[1:-1]).count_parameters(5, max(widths[-1], 2))
    weights, gradient, x = torch.randn(size, requires_grad=True), torch.zeros(size), torch.randn(20, 5)
    targets = torch.eye(3)[torch.randint(3, (20,)), : widths[-1]]
    _backpropagate(_layers(weights.detach(), widths), _layers(gradient, widths), x, targets)
    functions = torch.nn.functional
    loss = functions.binary_cross_entropy_with_logits if widths[-1] == 1 else functions.cross_entropy
    loss(_activations(_layers(weights, widths), x)[-1], targets).backward()
    torch.testing.assert_close(gradient, weights.grad)


@pytest.mark.parametrize(
    ("table", "published"),
    [("hidden_manifold-6manifold-10d", 0.847), ("linearly_separable_10d", 1.0), ("two_curves-10d-10degree", 0.953)],
)
def test_default_mlp_is_as_strong_as_the_published_one(shared, table, published):
    train, test = (np.loadtxt(shared / f"data/tables/{table}_{part}.csv", delimiter=",") for part in ("train", "test"))
    model = MLPClassifier(random_state=0).fit(train[:, :-1], train[:, -1])
    assert model.score(test[:, :-1], test[:, -1]) >= published - 1 / len(test)
