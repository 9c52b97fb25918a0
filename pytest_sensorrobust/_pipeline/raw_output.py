"""Convert the value that a model returns to a table for each role."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.output_roles import PREDICTION_ROLES, SCORE_ROLES
from .._types.signals import Truth
from .._types.timeline import Indices
from .class_labels import build_index_labels, format_labels, list_declared_classes
from .column_layout import split_columns
from .frame_columns import normalise_name
from .output_splitting import UNDIVIDED_TABLE


class RawOutput(NamedTuple):
    """A model's outputs before scaling and decoding."""

    tables: dict[str, NDArray[Any]]
    """By role, of shape (samples, columns)."""
    score_classes: tuple[str, ...] | None = None
    """The classes of the scores, if only the columns of a DataFrame name them."""

    @property
    def row_count(self) -> int:
        return len(next(iter(self.tables.values())))

    def take_rows(self, rows: Indices | slice) -> RawOutput:
        return RawOutput({role: table[rows] for role, table in self.tables.items()}, self.score_classes)


def concatenate_outputs(outputs: Sequence[RawOutput], model_name: str) -> RawOutput:
    if len(outputs) == 1:
        return outputs[0]
    layouts = {tuple((role, table.shape[1]) for role, table in output.tables.items()) for output in outputs}
    if len(layouts) > 1:
        column_counts = sorted(sum(count for _, count in layout) for layout in layouts)
        raise SensorRobustError(
            f"{model_name} must return the same shape for every batch, got {column_counts} values per row."
        )
    tables = {role: np.concatenate([output.tables[role] for output in outputs]) for role in outputs[0].tables}
    score_classes = {output.score_classes for output in outputs}
    if len(score_classes) > 1:
        raise SensorRobustError(f"{model_name} must return the same classes as columns for every batch.")
    return RawOutput(tables, score_classes.pop())


def convert_outputs(parts: Mapping[str, Any], sample_count: int, model: Model, truth: Truth) -> RawOutput:
    """Copy `parts`, which `split_outputs` has made of one model call, into tables of `sample_count` rows."""
    is_positional = UNDIVIDED_TABLE in parts and model.output_roles not in (None, ("prediction",))
    if UNDIVIDED_TABLE in parts:
        parts = {"prediction": parts[UNDIVIDED_TABLE]}
    tables, score_classes = {}, None
    for role, value in parts.items():
        column_names = format_labels(getattr(value, "columns", ()))
        if len(column_names) > 1 and not is_positional:
            value, class_names = _resolve_named_columns(value, column_names, model, truth)
            if role in PREDICTION_ROLES:
                score_classes = score_classes or class_names
        tables[role] = _convert_to_table(value, sample_count, model, role)
    if is_positional:
        tables = split_columns(tables["prediction"], model, truth)
    if "prediction" in tables:
        tables["prediction"] = model.predictor.convert_output(tables["prediction"], truth.task)
    for role, table in tables.items():
        is_label = truth.task == "classification" and role == "prediction" and table.shape[1] == 1
        tables[role] = _copy_table(table, is_label=is_label)
        is_second_class_score = role in SCORE_ROLES and table.shape[1] == 1 and table.dtype.kind in "fiu"
        if is_second_class_score:
            tables[role] = np.column_stack([1 - table if role == "probabilities" else np.zeros_like(table), table])
    return RawOutput(tables, score_classes)


def _copy_table(table: NDArray[Any], *, is_label: bool) -> NDArray[Any]:
    """The model may reuse its buffer. A DataFrame that mixes numbers and booleans gives an array of objects."""
    if table.dtype != object:
        return table.astype(table.dtype)
    if not is_label and all(isinstance(value, Real | np.bool_) for value in table.flat):
        return table.astype(float)
    return table.astype(str)


def _convert_to_table(value: Any, sample_count: int, model: Model, role: str) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    output = _convert_to_array(value)
    if output.ndim > 2:
        output = _drop_singleton_axes(output, sample_count, model)
    if output.ndim < 2 and sample_count == 1 and output.size:  # The model has squeezed the batch axis.
        output = output.reshape(1, -1)
    if output.ndim not in (1, 2) or len(output) != sample_count or not output.size or value is None:
        hint = "Check `window`, that the batch is its first axis, and that it returns only the last step of a window."
        if role != "prediction":
            hint = f"This is its `{role}`, which needs a value for each sample."
        elif isinstance(value, tuple):
            hint = "For several outputs, give the role of each as `output_roles` in [model]."
        raise SensorRobustError(
            f"{model.name} returned a {type(value).__name__} of shape {output.shape} for {sample_count} inputs. "
            f"It must return ({sample_count},) or ({sample_count}, outputs). {hint}"
        )
    return output.reshape(sample_count, -1)


def _convert_to_array(raw_output: Any) -> NDArray[Any]:
    """Return `raw_output` as an array with NaN for masked values, or an empty array if it is not convertible."""
    try:
        if hasattr(raw_output, "filled"):
            return np.asarray(raw_output.astype(float).filled(np.nan))
        return np.asarray(raw_output)
    except TypeError, ValueError, RuntimeError:
        return np.empty(0)


def _drop_singleton_axes(output: NDArray[Any], sample_count: int, model: Model) -> NDArray[Any]:
    """Drop the axes of length 1 that a recurrent layer leaves before the batch axis, or pooling after it."""
    batch = output
    if output.shape[:2] == (1, sample_count):
        batch = output[0]
    axis_lengths = [length for length in batch.shape[1:] if length != 1]
    has_time_axis = batch.ndim > 2 and axis_lengths == [model.window]
    if len(axis_lengths) > 1 or has_time_axis or not batch.size:
        return output
    return batch.reshape(len(batch), -1)


def _resolve_named_columns(
    frame: Any, column_names: list[str], model: Model, truth: Truth
) -> tuple[Any, tuple[str, ...] | None]:
    """Match the columns of a DataFrame to the gases or classes by name. Also return classes that only it names."""
    if truth.task == "regression":
        expected_names = get_output_names(model, truth)
    else:
        expected_names = list_declared_classes(model)
    # Default column names give no order, so `classes` may rename them, as 0, 1, 2 to 0, 2, 5.
    has_default_names = column_names == build_index_labels(len(column_names))
    if not has_default_names or set(expected_names) == set(column_names):
        column_indices = _match_names(expected_names, column_names, f"The DataFrame of {model.name}")
        if column_indices is not None:
            return frame.iloc[:, column_indices], None
    if truth.task == "classification" and not expected_names and not has_default_names:
        return frame.to_numpy(float), tuple(column_names)
    return frame, None


def get_output_names(model: Model, truth: Truth) -> list[str]:
    """Return the gas names in output order: that of `target_scaler` if it has the same names, else the sensor's."""
    scaler_names = format_labels(getattr(model.target_scaler, "feature_names_in_", ()))
    column_indices = _match_names(truth.names, scaler_names, "`target_scaler`")
    if column_indices is None:
        return list(truth.names)
    return [name for _, name in sorted(zip(column_indices, truth.names, strict=True))]


def _match_names(expected_names: Sequence[str], column_names: list[str], owner: str) -> list[int] | None:
    """Return the index in `column_names` of each of `expected_names`, or None if they are to be matched by position.

    Raise if only some names match, and one of those contradicts the position. `owner` has the columns.
    """
    if len(expected_names) != len(column_names):
        return None
    if set(expected_names) == set(column_names):
        return [column_names.index(name) for name in expected_names]
    expected_keys = [normalise_name(name) for name in expected_names]
    column_keys = [normalise_name(name) for name in column_names]
    if set(expected_keys) == set(column_keys) and len(set(column_keys)) == len(column_keys):
        return [column_keys.index(key) for key in expected_keys]
    for expected_key, column_key in zip(expected_keys, column_keys, strict=True):
        if column_key != expected_key and column_key in expected_keys:
            raise SensorRobustError(
                f"{owner} has the columns {', '.join(column_names)}, which match {', '.join(expected_names)} neither "
                "by name nor by position. Use the same names, or the same order."
            )
    return None
