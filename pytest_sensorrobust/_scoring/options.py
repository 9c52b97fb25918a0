"""How predictions are corrected, grouped and averaged before metrics are computed."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._metrics.alarm_options import AlarmOptions
from .._pipeline.evaluator import Evaluator
from .._pipeline.predictions import PredictionResult
from .._pipeline.unit_process import UnitProcess
from .._types.timeline import Indices
from .presets import PRESET_COMPLETENESS

type GroupKey = str | float | Bins
"""One key of `by`: a column or calendar period, the length of an age period in seconds, or bins."""


class Corrector(Protocol):
    """A correction that is prepared for one evaluator's rows."""

    def list_calibration_ages(self, unit: str | None) -> list[tuple[float, float]]:
        """Return the age ranges, in seconds, of the co-locations of `unit`."""

    def is_calibration_row(self, rows: Indices) -> NDArray[np.bool_]:
        """Return a mask of the raw `rows` in co-locations. They are not scored and do not lower the coverage."""

    def __call__(self, result: PredictionResult) -> PredictionResult:
        """Map the model's predictions and interval to those that are scored, and add the faults of the fits."""


class Correction(Protocol):
    """The calibration, recalibration and cross-validation of a check. Equivalent ones compare and hash equal."""

    @property
    def is_periodic(self) -> bool:
        """Whether it is fitted on perturbed rows, and so compensates a step of drift."""

    @property
    def is_fitted_once(self) -> bool:
        """Whether a part of it is fitted before any perturbation."""

    @property
    def interval(self) -> float | None:
        """The seconds between co-locations."""

    @property
    def trains_models(self) -> bool:
        """Whether it checks the recipe instead of the model."""

    def bind(self, evaluator: Evaluator) -> UnitProcess | None:
        """Return what the evaluators of a bench's units must do, if anything. `evaluator` is the bench's own."""

    def prepare(self, evaluator: Evaluator) -> Corrector:
        """Precompute everything that does not depend on the predictions."""

    def format_description(self) -> str | None:
        """Return what the reports say of it besides the co-locations, which they show elsewhere."""

    def format_settings(self) -> str:
        """Return its part of `Point.settings`. Stored reports are matched on this text, so it must never change."""


@dataclass(frozen=True)
class Bins:
    """Groups rows by the interval of `edges` that contains their value in `column`."""

    column: str
    edges: tuple[float, ...]


@dataclass(frozen=True)
class ScoringOptions:
    """The options of a requirement that determine the rows and predictions that are scored."""

    by: tuple[GroupKey, ...] = ()
    average: str | None = None
    completeness: float = PRESET_COMPLETENESS
    correction: Correction | None = None
    metric_options: tuple[tuple[str, Any], ...] = ()
    lifetime: float | None = None
    """In seconds; infinity means the whole recording."""
    skip_units: tuple[str, ...] = ()
    include_unlabelled: bool = False
    """Whether rows with no target are scored, for the limits that need no target."""
    predict_unlabelled: bool = False
    """Whether the model also runs on rows with no target, for the metrics that follow a unit through time."""
    predict_probabilities: bool = False
    """Whether a model that computes its probabilities in a separate call is asked for them."""
    pool_units: bool = False
    """Whether a fleet's units are scored together, which no limit allows."""

    @property
    def checks_recipe(self) -> bool:
        """Whether the predictions come from models that `train` makes, and not from the bench's."""
        return bool(self.correction and self.correction.trains_models)

    @cached_property
    def settings(self) -> str | None:
        """The text that distinguishes points with the same levels and group."""
        return _format_settings(self)


def _format_settings(options: ScoringOptions) -> str | None:
    """Return `Point.settings`. Stored reports are matched on this text, so it must never change."""
    parts = []
    if options.lifetime:
        parts.append(f"lifetime {options.lifetime:g}")
    if options.correction:
        parts.append(options.correction.format_settings())
    for key, metric_options in options.metric_options:
        if isinstance(metric_options, AlarmOptions):
            names = metric_options.list_stored_keys()
        else:
            names = [field.name for field in fields(metric_options)]
        values = ", ".join(f"{name}={getattr(metric_options, name)!r}" for name in names)
        parts.append(f"({key!r}, {key.capitalize()}({values}))")
    if options.include_unlabelled:
        parts.append("rows with no target too")
    return ", ".join(parts) or None
