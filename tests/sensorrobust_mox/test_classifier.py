import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.utils.estimator_checks import check_estimator

from sensorrobust_mox import ARCHITECTURES, KNNANNClassifier
from sensorrobust_mox.classifier import _compute_loss_and_gradient


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_classifier_passes_scikit_learn_estimator_checks():
    assert {check["status"] for check in check_estimator(KNNANNClassifier())} <= {"passed", "skipped"}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_xor(architecture):
    corners, labels = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), ["same", "differ", "differ", "same"]
    model = KNNANNClassifier(1, architecture=architecture).fit(corners, labels)
    assert model.predict(corners + 0.2).tolist() == labels
    hidden_widths = [10, 7] if "-" in architecture else [10]
    assert [layer.shape[1] for layer in model.layers_] == [*hidden_widths, 2]


def test_network_input_is_mean_of_neighbours():
    samples, labels = [[0], [1], [2], [3]], ["a", "b", "a", "a"]
    model_k1, model_k3 = (KNNANNClassifier(n_neighbors).fit(samples, labels) for n_neighbors in (1, 3))
    # The three samples nearest to -5 are mostly "a", but their mean, 1, is a "b".
    assert (model_k1.predict([[-5]]).item(), model_k3.predict([[-5]]).item()) == ("a", "b")
    assert model_k3.predict_proba([[-5]]) == pytest.approx(model_k1.predict_proba([[1]]))


@pytest.mark.parametrize("activations", [["relu", "tanh"], ["tanh", "relu"]])
def test_gradient_matches_finite_differences(activations):
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(8, 3)), rng.integers(3, size=8)

    def compute_objective(parameters):
        return _compute_loss_and_gradient(list(parameters.reshape(3, 4, 3)), activations, inputs, labels, 0.5)

    error = check_grad(
        lambda parameters: compute_objective(parameters)[0],
        lambda parameters: compute_objective(parameters)[1],
        rng.normal(size=36),
    )
    assert error < 1e-5


def test_unknown_architecture_is_rejected():
    with pytest.raises(ValueError, match="architecture must be one of"):
        KNNANNClassifier(architecture="sigmoid").fit([[0], [1]], [0, 1])
