"""Reject an alarm on a class that does not exist. A misspelt class would give no missed event and no false alarm."""

import numpy as np

from .._metrics.alarm_options import AlarmOptions
from .._pipeline.class_labels import list_declared_classes, list_target_labels
from .._pipeline.evaluator import Evaluator
from .._scoring.options import ScoringOptions
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError, build_unknown_name_error


def validate_alarm_classes(scoring: ScoringOptions, evaluator: Evaluator) -> None:
    """Raise for a class in the alarm's `on` that neither the model nor the sensor of `evaluator` has."""
    if evaluator.truth.task != "classification":
        return
    for _, options in scoring.metric_options:
        if isinstance(options, AlarmOptions) and isinstance(options.on, tuple):
            for class_name in options.on:
                _validate_class_name(evaluator, str(class_name))


@cache_per_instance
def _validate_class_name(evaluator: Evaluator, class_name: str) -> None:
    valid_names = {
        *list_declared_classes(evaluator.model),
        *list_target_labels(evaluator.truth),
        *np.unique(evaluator.clean.predictions).tolist(),
    }
    valid_names.discard("")  # A flagged row.
    if class_name == str(evaluator.model.abstain_label):
        raise SensorRobustError(f"`on` has the `abstain_label` {class_name!r}, on which an alarm is silent. Remove it.")
    # The training data may be in separate files, which are read only if they are needed.
    if class_name not in valid_names and (training_sensor := evaluator.sensor.training()):
        valid_names.update(list_target_labels(training_sensor.truth))
    if class_name not in valid_names:
        error = build_unknown_name_error("class", class_name, sorted(valid_names), where="`on`")
        raise SensorRobustError(
            f"{error} No row has this class, and {evaluator.model.name} does not declare it. If the name is correct, "
            "list the model's classes as `classes` in [model]."
        )
