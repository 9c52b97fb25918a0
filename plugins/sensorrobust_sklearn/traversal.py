"""Traverse an estimator's object graph."""

import io
import pickle
from typing import Any


def collect_objects(estimator: object) -> list[object]:
    """Return the objects, classes and functions that pickling `estimator` visits. Pickling errors propagate."""
    objects = []

    class ObjectCollector(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            objects.append(value)
            return NotImplemented

    ObjectCollector(io.BytesIO(), protocol=5, buffer_callback=lambda buffer: None).dump(estimator)
    return objects
