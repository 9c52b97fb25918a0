"""Models that are plain Python: a function, a class, or an object that is callable or has `predict`."""

import copy
from typing import Any

from numpy.typing import NDArray

from .._types.predictor import Predictor


class PythonPredictor(Predictor):
    """Runs user code on a single thread, because it may not be thread-safe."""

    kind = "Python callable"

    def __init__(self, source: Any) -> None:
        self._source = source
        self._instance = None if isinstance(source, type) else source

    def predict(self, inputs: NDArray[Any]) -> Any:
        return getattr(self._instance, "predict", self._instance)(inputs)  # type: ignore[misc]

    def clone(self) -> Predictor:
        if isinstance(self._source, type):
            return PythonPredictor(self._source())
        try:
            duplicate = copy.deepcopy(self._source)
        except Exception:
            # An object with a lock or a native handle cannot be copied. Like a function, it is checked for state.
            return self
        if duplicate is self._source:
            return self
        return PythonPredictor(duplicate)


def is_python_model(source: object) -> bool:
    """Return whether `source` is callable or has a `predict` method."""
    return callable(getattr(source, "predict", source))
