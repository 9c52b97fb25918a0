"""The flags, the interval and the probabilities of one point, as metrics take them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._pipeline.class_labels import list_target_labels
from .._pipeline.predictions import ClassScores, PredictionResult
from .._pipeline.probabilities import compute_probabilities, explain_invalid_probabilities, list_scored_classes
from .._pipeline.row_selection import is_present
from .._types.errors import SensorRobustError
from .._types.metric import Metric, MetricOutput
from .._types.signals import Truth
from .._types.timeline import Indices
from .slices import DataSlice

_MISSING_OUTPUT_HINTS = {
    "interval": 'an interval, and the model returns none. Return "lower" and "upper" with the prediction',
    "probabilities": "class probabilities, and the model returns only labels. Return a score for each class",
}


class ExtraOutputs:
    """`result` has the corrected outputs."""

    def __init__(self, result: PredictionResult, *, has_logits: bool = False) -> None:
        self._result, self.has_logits = result, has_logits

    def has_output(self, output: MetricOutput, truth: Truth) -> bool:
        """Tell whether the model has `output`. Scores count only if they give probabilities of the target's classes."""
        result = self._result
        if output == "fault":
            return result.can_flag
        if output == "interval":
            return result.interval is not None
        if output == "probabilities":
            return result.scores is not None and _has_target_class(result.scores, truth) and not self._probability_fault
        return True

    def validate_output(self, metric: Metric, *, is_clean: bool) -> None:
        """Raise if the model lacks the output of `metric`, or if the unperturbed scores give no probabilities."""
        result = self._result
        table = {"interval": result.interval, "probabilities": result.scores}.get(metric.output, result)
        if table is None:
            raise SensorRobustError(
                f"{metric.name} needs {_MISSING_OUTPUT_HINTS[metric.output]}, in a dict or in the order of "
                "`output_roles` in [model]."
            )
        if is_clean and metric.output == "probabilities" and self._probability_fault:
            raise SensorRobustError(f"{metric.name} cannot be computed: {self._probability_fault}.")

    @cached_property
    def _probability_fault(self) -> str | None:
        if self.has_logits:
            return None
        return explain_invalid_probabilities(self._result)

    def explain_invalid_output(self, output: MetricOutput, data_slice: DataSlice) -> str | None:
        """`data_slice` has no flagged row."""
        if output == "probabilities":
            return self._probability_fault
        if output != "interval":
            return None
        lower, upper = self.select_output(output, data_slice).T
        if unbounded_count := np.count_nonzero(~(np.isfinite(lower) & np.isfinite(upper))):
            return f"the interval of {unbounded_count:,} of {len(lower):,} rows is infinite or NaN. Flag such rows"
        if reversed_count := np.count_nonzero(lower > upper):
            return f"the interval of {reversed_count:,} of {len(lower):,} rows is reversed: lower is above upper"
        return None

    def select_output(self, output: MetricOutput, data_slice: DataSlice) -> NDArray[Any]:
        """Return `output` on each row of `data_slice`, without averaging."""
        result = self._result
        if output == "interval":
            assert result.interval is not None
            return result.interval[:, data_slice.column][data_slice.rows].astype(float, copy=False)
        if output == "probabilities":
            assert result.scores is not None
            class_count = len(self._list_classes(data_slice))
            values = result.scores.values[data_slice.rows]
            return compute_probabilities(values, class_count, is_logits=self.has_logits)
        return ~is_present(result.predictions[:, data_slice.column][data_slice.rows])

    def select_targets(self, output: MetricOutput, data_slice: DataSlice) -> NDArray[Any]:
        """Return the targets that match `select_output`: for probabilities, as column indices."""
        if data_slice.period_starts is not None:
            return replace(data_slice, period_starts=None).targets
        if output != "probabilities":
            return data_slice.targets
        classes = np.array(self._list_classes(data_slice))
        order = classes.argsort()
        indices: Indices = order[np.searchsorted(classes[order], data_slice.targets)]
        return indices

    def _list_classes(self, data_slice: DataSlice) -> list[str]:
        assert self._result.scores is not None
        scores, truth = self._result.scores, data_slice.partition.truth
        if not _has_target_class(scores, truth):
            raise SensorRobustError(
                f"The model's {len(scores.class_names)} class scores have no names, or none that the target has. List "
                "their labels, in order, as `classes` in [model]."
            )
        return list_scored_classes(scores, list_target_labels(truth))


def _has_target_class(scores: ClassScores, truth: Truth) -> bool:
    return not set(scores.class_names).isdisjoint(list_target_labels(truth))
