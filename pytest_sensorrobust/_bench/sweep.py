"""What `Bench.sweep` returns."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from .._analyses.quantity_registry import get_quantities
from .._pipeline.evaluator import Perturbations
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.options import ScoringOptions
from .._scoring.partition import get_partition
from .assertions import assert_limits
from .context import BenchContext
from .metric_by_key import MetricByKey
from .metric_values import MetricReader
from .plotting import escape_mathtext, resolve_axes
from .result import NoBoolMixin, Result, read_metric_attribute
from .tolerance_search import SweepLevels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Sweep(NoBoolMixin):
    """One result for each level. Each metric is an attribute: an array over `levels`."""

    def __init__(
        self,
        context: BenchContext,
        sweep_levels: SweepLevels,
        points: Sequence[Perturbations],
        evaluated_by_point: Sequence[Mapping[str, EvaluatedPoint]],
    ) -> None:
        self.levels = np.array(sweep_levels.levels)
        self._context = context
        self._sweep_levels = sweep_levels
        self._evaluated_by_point = evaluated_by_point
        cached_points = {text: evaluated for by_text in evaluated_by_point for text, evaluated in by_text.items()}
        self._reader = MetricReader(context, points, cached_points)

    def require(self, **limits: Any) -> timedelta | None:
        """Fail unless every limit holds at every level."""
        reader = self._reader
        return assert_limits(self._context, reader.points, limits, reader.cached_points, self._sweep_levels)

    def __len__(self) -> int:
        return len(self._reader.points)

    def __getitem__(self, index: int) -> Result:
        return Result(self._context, self._reader.points[index], self._evaluated_by_point[index])

    def __iter__(self) -> Iterator[Result]:
        return (self[index] for index in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in get_quantities():
            values = read_metric_attribute(name, self._reader)
        else:
            values = [getattr(result, name) for result in self]
        return np.array([list(value.values()) if isinstance(value, MetricByKey) else value for value in values])

    def to_frame(self, **keys: Any) -> pd.DataFrame:
        """Return one row for each level, unit, group and gas, with every metric. Takes a check's keys."""
        import pandas as pd

        records_by_level = zip(self.levels, self._reader.read_all_metrics(keys), strict=True)
        return pd.DataFrame({"level": level} | record for level, records in records_by_level for record in records)

    def plot(self, metric: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw a metric over the level: by default MAE, accuracy, or the deviation on unlabelled data."""
        evaluator = self._context.evaluator
        metric = metric or self._reader.list_applicable_quantities()[0].name
        curves = getattr(self, metric).reshape(len(self), -1).T
        ax = resolve_axes(ax)
        for data_slice, curve in zip(get_partition(evaluator, ScoringOptions()).slices, curves, strict=False):
            label = " ".join(filter(None, [data_slice.unit, data_slice.target])) or evaluator.model.name
            ax.plot(self.levels, curve, marker="o", label=escape_mathtext(label))
        ax.set(xlabel=self._operator_name, ylabel=metric)
        ax.legend()
        return ax

    @property
    def _operator_name(self) -> str:
        return self._reader.points[0][0].operator.name

    def __repr__(self) -> str:
        return f"<Sweep of {self._operator_name}: {len(self)} levels from {self.levels[0]:g} to {self.levels[-1]:g}>"
