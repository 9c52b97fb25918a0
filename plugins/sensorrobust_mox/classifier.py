"""The k-NN-ANN classifier of Abbatangelo et al., as a scikit-learn estimator."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pytest_sensorrobust.plugin_api import Floats

ARCHITECTURES = ("relu", "tanh", "relu-relu", "relu-tanh", "tanh-relu", "tanh-tanh")
"""The activation of each hidden layer. The first has 10 neurons and the second 7."""
_HIDDEN_WIDTHS = (10, 7)


class KNNANNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A small network that classifies the mean of a sample's nearest training samples, and not the sample itself.

    The mean maps a drifted sample back into the distribution that the network was trained on.

    Parameters
    ----------
    n_neighbors : The number of training samples to average, by Euclidean distance between unscaled features.
    architecture : One of `ARCHITECTURES`.
    alpha : The L2 penalty on the weights, as in `MLPClassifier`.
    max_iter : The maximum number of L-BFGS iterations.
    random_state : Seeds the initial weights.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        architecture: str = "relu-tanh",
        alpha: float = 1e-3,
        max_iter: int = 300,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.architecture = architecture
        self.alpha = alpha
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train the network on `X` without averaging, and store `X` for the neighbour search."""
        if self.architecture not in ARCHITECTURES:
            raise ValueError(f"architecture must be one of {ARCHITECTURES}, got {self.architecture!r}.")
        check_scalar(self.alpha, "alpha", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        self.samples_, y = validate_data(self, X, y, dtype=np.float64, copy=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.neighbors_ = NearestNeighbors(n_neighbors=self.n_neighbors, algorithm="brute").fit(self.samples_)
        self.scaler_ = MinMaxScaler((-1, 1)).fit(self.samples_)
        self.activations_ = self.architecture.split("-")
        widths = (self.n_features_in_, *_HIDDEN_WIDTHS[: len(self.activations_)], len(self.classes_))
        rng = check_random_state(self.random_state)
        # The last row of each layer is its bias.
        initial_layers = [
            rng.uniform(-1, 1, (fan_in + 1, fan_out)) * np.sqrt(6 / (fan_in + fan_out))
            for fan_in, fan_out in pairwise(widths)
        ]
        split_indices = np.cumsum([layer.size for layer in initial_layers])[:-1]
        inputs = self.scaler_.transform(self.samples_)

        def unflatten_layers(parameters: Floats) -> list[Floats]:
            chunks = np.split(parameters, split_indices)
            return [chunk.reshape(layer.shape) for chunk, layer in zip(chunks, initial_layers, strict=True)]

        def compute_objective(parameters: Floats) -> tuple[float, Floats]:
            layers = unflatten_layers(parameters)
            return _compute_loss_and_gradient(layers, self.activations_, inputs, labels, self.alpha)

        result = minimize(
            compute_objective,
            np.concatenate(initial_layers, axis=None),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": self.max_iter},
        )
        self.layers_, self.n_iter_ = unflatten_layers(result.x), result.nit
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the network's probability of each of `classes_`."""
        check_is_fitted(self)
        neighbour_indices = self.neighbors_.kneighbors(validate_data(self, X, reset=False), return_distance=False)
        inputs = self.scaler_.transform(self.samples_[neighbour_indices].mean(axis=1))
        return np.asarray(softmax(_run_forward_pass(self.layers_, self.activations_, inputs)[-1], axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])


def _run_forward_pass(layers: list[Floats], activations: list[str], inputs: Floats) -> list[Floats]:
    """Return the inputs, the output of each hidden layer, and the logits."""
    outputs = [inputs]
    for layer, activation in zip(layers, [*activations, None], strict=True):
        output = outputs[-1] @ layer[:-1] + layer[-1]
        if activation == "relu":
            output = np.maximum(output, 0)
        elif activation:
            output = np.tanh(output)
        outputs.append(output)
    return outputs


def _compute_loss_and_gradient(
    layers: list[Floats], activations: list[str], inputs: Floats, labels: NDArray[np.intp], alpha: float
) -> tuple[float, Floats]:
    """Return the penalised cross-entropy per sample, and its gradient by backpropagation."""
    *layer_inputs, logits = _run_forward_pass(layers, activations, inputs)
    log_probability = log_softmax(logits, axis=1)
    label_indices = np.arange(len(labels)), labels
    penalty = alpha / 2 * sum(np.sum(layer[:-1] ** 2) for layer in layers)
    loss = -log_probability[label_indices].sum() + penalty
    error = np.exp(log_probability)
    error[label_indices] -= 1
    gradients = []
    input_activations = [None, *activations]
    for layer, layer_input, activation in zip(layers[::-1], layer_inputs[::-1], input_activations[::-1], strict=True):
        gradients.append(np.vstack([layer_input.T @ error + alpha * layer[:-1], error.sum(axis=0)]))
        if activation == "relu":
            error = error @ layer[:-1].T * (layer_input > 0)
        elif activation:
            error = error @ layer[:-1].T * (1 - layer_input**2)
    return loss / len(labels), np.concatenate(gradients[::-1], axis=None) / len(labels)
