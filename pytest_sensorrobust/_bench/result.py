"""What `Bench.evaluate` returns."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._analyses.quantity_registry import get_quantities
from .._pipeline.evaluator import Perturbations, format_perturbations
from .._pipeline.label_decoding import restore_label_types
from .._pipeline.predictions import PredictionResult
from .._pipeline.row_selection import is_present
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.partition import get_pooled_slices
from .._scoring.quantities import Quantity
from .._types.errors import GateFailure, SensorRobustError, build_unknown_name_error
from .._types.timeline import split_by_unit
from .._verdict.ramps import Ramp
from .assertions import assert_limits
from .context import BenchContext
from .metric_by_key import unwrap_single_value
from .metric_values import MetricReader
from .plotting import escape_mathtext, resolve_axes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_VALUES_IN_REPR = 12


class NoBoolMixin:
    """Raises on `bool()`, so that a bare `assert` cannot pass without a limit."""

    def __bool__(self) -> NoReturn:
        name = type(self).__name__.lower()
        raise SensorRobustError(f"A {name} is neither true nor false. Call .require(max_…=…), or compare a number.")


class Result(NoBoolMixin):
    """A model's predictions under some perturbations. Each metric is an attribute, such as `mae` or `mae_ratio`."""

    def __init__(
        self, context: BenchContext, point: Perturbations, cached_points: Mapping[str, EvaluatedPoint]
    ) -> None:
        """`cached_points` has the predictions of `point` under each shape of drift that applies."""
        self._context = context
        # A restart leaves its evaluator fewer scored rows.
        self._evaluator = next((evaluated.evaluator for evaluated in cached_points.values()), context.evaluator)
        self._point = point
        self._reader = MetricReader(context, [point], cached_points)

    @cached_property
    def _worse_ramps(self) -> dict[Ramp, Perturbations]:
        return self._reader.select_worse_ramps()

    @property
    def perturbations(self) -> Perturbations:
        """Those behind `predictions`. Drift without a `shape` is named as a ramp if that has the larger error.

        If the gases have different ramps, it is the first of those.
        """
        return next(iter(self._worse_ramps.values()), self._point)

    @property
    def predictions(self) -> NDArray[Any]:
        """One for each scored row, or (rows, gases). It is NaN, or None for a label, where the model flags the row."""
        return _restore_predictions(self._select_table(attrgetter("predictions")))

    def _select_table(self, get_table: Callable[[PredictionResult], Any]) -> NDArray[Any]:
        """Return a copy of one of the point's outputs. No gas's column comes from another gas's ramp."""
        self._reader.record_value_read()
        table: NDArray[Any] = get_table(self._get_point_result(self._point)).copy()
        for ramp, point in self._worse_ramps.items():
            ramp_table = get_table(self._get_point_result(point))
            if ramp.targets:
                columns = [self._evaluator.truth.names.index(target) for target in ramp.targets]
                table[:, columns] = ramp_table[:, columns]
            else:
                table = ramp_table.copy()
        return table

    def _get_point_result(self, point: Perturbations) -> PredictionResult:
        _ = self._evaluator.output_count  # Raises for a recipe without training data, which has no predictions.
        return self._reader.cached_points[format_perturbations(point)].result

    @property
    def clean_predictions(self) -> NDArray[Any]:
        self._reader.record_value_read()
        clean = self._evaluator.clean
        if clean.fault:
            raise GateFailure(f"{self._evaluator.model.name} fails without the perturbations: {clean.fault}")
        return _restore_predictions(clean.predictions.copy())

    @property
    def targets(self) -> NDArray[Any] | None:
        targets = self._evaluator.targets
        if targets is None:
            return None
        return restore_label_types(targets).copy()

    @property
    def time(self) -> NDArray[Any]:
        """The scored rows' dates or seconds; their indices if the sensor has no clock."""
        time, rows = self._evaluator.truth.time, self._evaluator.rows.raw_indices
        if time is None:
            return rows.copy()
        return time[rows]

    @property
    def units(self) -> NDArray[np.str_] | None:
        """For a fleet, each scored row's unit."""
        unit_starts = self._evaluator.truth.units
        if not unit_starts:
            return None
        unit_slices = split_by_unit(unit_starts, self._evaluator.rows.raw_indices).values()
        return np.array(list(unit_starts)).repeat([rows.stop - rows.start for rows in unit_slices])

    def require(self, **limits: Any) -> timedelta | None:
        """Fail unless every limit holds. Also takes a check's keys.

        Given a list for `every` in `recalibrate`, return the longest interval at which they hold.
        """
        return assert_limits(self._context, [self._point], limits, self._reader.cached_points)

    def metrics(self, **keys: Any) -> pd.DataFrame:
        """Return every metric for each unit, group and gas. Takes a check's keys, such as `by`, `units` or `alarm`."""
        import pandas as pd

        (records,) = self._reader.read_all_metrics(keys)
        return pd.DataFrame(records)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        (value,) = read_metric_attribute(name, self._reader)
        return value

    def __dir__(self) -> list[str]:
        quantities = self._reader.list_applicable_quantities(include_extra_outputs=True)
        return [*super().__dir__(), *(quantity.name for quantity in quantities)]

    def to_frame(self) -> pd.DataFrame:
        """Return time, target, prediction, clean prediction, and any interval and flag, for each scored row."""
        import pandas as pd

        columns = {"time": self.time}
        if (units := self.units) is not None:
            columns["unit"] = units
        tables = {"target": self.targets, "prediction": self.predictions, "clean_prediction": self.clean_predictions}
        result = self._get_point_result(self._point)
        if result.interval is not None:
            tables["lower"], tables["upper"] = np.moveaxis(self._select_table(attrgetter("interval")), -1, 0)
        if result.can_flag:
            tables["fault"] = ~is_present(self._select_table(attrgetter("predictions")))
        for data_slice in get_pooled_slices(self._evaluator):
            for name, table in tables.items():
                if table is not None:
                    label = name if data_slice.target is None else f"{name} {data_slice.target}"
                    columns[label] = table.reshape(len(table), -1)[:, data_slice.column]
        return pd.DataFrame(columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the predictions and the true values over time."""
        ax = resolve_axes(ax)
        frame = self.to_frame().drop(columns="unit", errors="ignore")
        time = frame.pop("time")
        is_ascending = bool((np.diff(time) > time[0] - time[0]).all())
        style = "-" if is_ascending and self._evaluator.truth.task == "regression" else "."
        for label, values in frame.items():
            if not str(label).startswith("fault") and (self._point or not str(label).startswith("clean")):
                values = values if values.dtype.kind in "fi" else values.fillna("(flagged)").astype(str)
                ax.plot(time, values, style, linewidth=1, label=escape_mathtext(str(label)))
        ax.set(title=escape_mathtext(format_perturbations(self.perturbations) or "clean"), xlabel="time")
        ax.legend()
        return ax

    def __repr__(self) -> str:
        quantity = self._reader.list_applicable_quantities()[0]
        (values,) = self._reader.read_quantity(quantity, allow_undefined=True)
        shown_values = unwrap_single_value(dict(list(values.items())[:_MAX_VALUES_IN_REPR]))
        return f"<Result {format_perturbations(self.perturbations) or 'clean'}: {quantity.name} {shown_values}>"


def _restore_predictions(predictions: NDArray[Any]) -> NDArray[Any]:
    if predictions.dtype.kind == "f" or (is_unflagged := is_present(predictions)).all():
        return restore_label_types(predictions)
    labels = np.full(len(predictions), None)
    labels[is_unflagged[:, 0]] = restore_label_types(predictions[is_unflagged[:, 0]]).tolist()
    return labels


def is_metric_attribute(quantity: Quantity) -> bool:
    return quantity.scope != "global" and quantity.mode != "regression"


def read_metric_attribute(name: str, reader: MetricReader) -> list[Any]:
    """Return the attribute `name` for each of `reader`'s points: a number, or a dict by gas or unit."""
    quantity = get_quantities().get(name)
    if quantity is None or not is_metric_attribute(quantity):
        valid_names = [other.name for other in get_quantities().values() if is_metric_attribute(other)]
        raise AttributeError(str(build_unknown_name_error("metric", name, valid_names)))
    values_by_point = reader.read_quantity(quantity)
    if not quantity.is_data_size:
        reader.record_value_read(quantity=quantity)
    attributes: list[Any] = []
    for values in values_by_point:
        if name == "rows" and len(set(values.values())) == 1 and not reader.context.evaluator.truth.units:
            attributes.append(int(values.popitem()[1]))
        else:
            attributes.append(unwrap_single_value(values))
    return attributes
