"""The predictions at one point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.cache import LRUCache
from .._types.timeline import Indices
from .row_selection import is_present
from .unit_rows import make_read_only

_MIN_COMMON_ROW_FRACTION = 0.75


class CorrectionFault(NamedTuple):
    """Why the predictions from `start_age` on, in seconds, could not be corrected."""

    message: str
    start_age: float


type CorrectionFaults = dict[tuple[str | None, int], CorrectionFault]
"""The earliest fault, by unit and column."""


def merge_faults(first: CorrectionFaults, second: CorrectionFaults) -> CorrectionFaults:
    """Keep the earliest fault of each unit and column; of two at the same age, that in `first`."""
    return first | {
        key: fault for key, fault in second.items() if key not in first or fault.start_age < first[key].start_age
    }


class ClassScores(NamedTuple):
    """A classifier's scores, of shape (rows, classes). NaN where the model of a row lacks the class."""

    values: NDArray[Any]
    class_names: tuple[str, ...]
    role: str
    """Either "probabilities" or "logits", or else "prediction" if the model does not say which they are."""


@dataclass(frozen=True, eq=False)
class PredictionResult:
    """The predictions at one point, of shape (rows, gases), or the fault that prevents them."""

    predictions: NDArray[Any]
    fault: str | None = None
    saturated: float | None = None
    """The fraction of the inputs that lie outside a quantised model's range."""
    unit_faults: CorrectionFaults = field(default_factory=dict)
    """The units that could not be calibrated."""
    can_flag: bool = False
    """Whether the model has a `fault` output or an `abstain_label`. A flagged prediction is NaN, or "" for a label."""
    interval: NDArray[Any] | None = None
    """The lower and the upper bounds, of shape (rows, gases, 2)."""
    scores: ClassScores | None = None
    unpredicted_rows: Sequence[int] | Indices = ()
    """For another model on this one's rows: the indices that it lacks, as with a longer window, and has not flagged."""

    @property
    def byte_count(self) -> int:
        tables = (self.predictions, self.interval, self.scores and self.scores.values)
        return sum(table.nbytes for table in tables if isinstance(table, np.ndarray))

    def take_rows(self, rows: Indices | slice) -> PredictionResult:
        return replace(
            self,
            predictions=self.predictions[rows],
            saturated=None,
            interval=None if self.interval is None else self.interval[rows],
            scores=self.scores and self.scores._replace(values=self.scores.values[rows]),
        )


result_cache = LRUCache[PredictionResult](96 * 2**20, lambda result: result.byte_count + 1024)
"""For the whole process, by an evaluator's `cache_token` and the resolved perturbations."""


def drop_predictions(result: PredictionResult, indices: Indices | NDArray[np.bool_]) -> PredictionResult:
    """Return a copy in which the rows at `indices`, or the predictions in a mask, count as flagged."""
    predictions = result.predictions.copy()
    predictions[indices] = np.nan if predictions.dtype.kind == "f" else ""
    return replace(result, predictions=predictions, can_flag=True)


def map_interval(interval: NDArray[Any], transform: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """Apply `transform` to both bounds in `interval`, and swap them where it is decreasing.

    A reversed interval stays reversed, and a bound that is not finite stays as it is.
    """
    is_finite = np.isfinite(interval)
    with np.errstate(all="ignore"):
        bounds = np.where(is_finite, interval, 0)
        mapped = np.stack([transform(bounds[..., 0]), transform(bounds[..., 1])], axis=-1)
        is_decreasing = np.sign(np.diff(mapped)) * np.sign(np.diff(bounds)) < 0
    return np.where(is_finite, np.where(is_decreasing, mapped[..., ::-1], mapped), interval)


def select_predictions(result: PredictionResult, result_rows: Indices, rows: Indices) -> PredictionResult:
    """Return the predictions for the raw `rows`. Those that `result_rows` lacks are missing."""
    if result.fault or np.array_equal(result_rows, rows):
        return result
    indices = np.minimum(np.searchsorted(result_rows, rows), len(result_rows) - 1)
    has_row = result_rows[indices] == rows
    if has_row.mean() < _MIN_COMMON_ROW_FRACTION:
        fault = f"only {has_row.sum():,} of the {len(has_row):,} rows can be scored"
        return PredictionResult(result.predictions, fault)
    missing_rows = np.flatnonzero(~has_row)
    selection = drop_predictions(result.take_rows(indices), missing_rows)
    return replace(selection, can_flag=result.can_flag, unpredicted_rows=missing_rows)


def fill_predictions(result: PredictionResult, fallback: PredictionResult) -> PredictionResult:
    """Return a copy of `result` that has the outputs of `fallback` wherever it is flagged."""
    is_unflagged = is_present(result.predictions)
    filled = replace(result, predictions=np.where(is_unflagged, result.predictions, fallback.predictions))
    if result.interval is not None and fallback.interval is not None:
        filled = replace(filled, interval=np.where(is_unflagged[..., None], result.interval, fallback.interval))
    if result.scores and fallback.scores:
        values = np.where(is_unflagged, result.scores.values, fallback.scores.values)
        filled = replace(filled, scores=result.scores._replace(values=values))
    return filled


def assemble_predictions(row_count: int, parts: Sequence[tuple[Indices | slice, PredictionResult]]) -> PredictionResult:
    """Write each result of `parts` to its rows, in order. Rows that none has are placeholders."""
    results = [result for _, result in parts]
    gas_count = results[0].predictions.shape[1]
    predictions = np.zeros((row_count, gas_count), np.result_type(*{result.predictions.dtype for result in results}))
    for rows, result in parts:
        predictions[rows] = result.predictions
    interval = None
    if all(result.interval is not None for result in results):
        interval = np.zeros((row_count, gas_count, 2))
        for rows, result in parts:
            interval[rows] = result.interval
    can_flag = any(result.can_flag for result in results)
    scores = _assemble_scores(row_count, [(rows, result.scores) for rows, result in parts])
    return PredictionResult(make_read_only(predictions), can_flag=can_flag, interval=interval, scores=scores)


def _assemble_scores(row_count: int, parts: Sequence[tuple[Indices | slice, ClassScores | None]]) -> ClassScores | None:
    """Models that were trained on different rows may have different classes."""
    scored_parts = [(rows, scores) for rows, scores in parts if scores]
    if len(scored_parts) < len(parts):
        return None
    class_names = tuple(dict.fromkeys(name for _, scores in scored_parts for name in scores.class_names))
    values = np.full((row_count, len(class_names)), np.nan)
    for rows, scores in scored_parts:
        aligned = np.full((len(scores.values), len(class_names)), np.nan)
        aligned[:, [class_names.index(name) for name in scores.class_names]] = scores.values
        values[rows] = aligned
    return ClassScores(values, class_names, scored_parts[0][1].role)
