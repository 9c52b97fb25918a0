"""Select, order and scale the features that a model expects."""

from collections.abc import Sequence

import numpy as np

from .._loading.lag_columns import parse_lag_column
from .._loading.user_code import use_import_paths
from .._types.errors import SensorRobustError, build_unknown_name_error, errors_from
from .._types.model import Model, build_axis_order_error
from .._types.signals import Features
from .._types.timeline import Floats
from .scaler_checks import apply_row_wise_scaler

_MAX_LISTED_NAMES = 12


def select_features(features: Features, model: Model) -> Features:
    """Select and order `features` by `model.feature_names`. If the model has none, validate the feature count."""
    expected_names = model.feature_names
    if expected_names is None or expected_names == features.names:
        expected_count = model.feature_count
        if model.input_scaler is not None:
            expected_count = getattr(model.input_scaler, "n_features_in_", None)
        _validate_feature_count(expected_count, features.names, model)
        return features
    # LightGBM replaces the spaces in a feature name with underscores.
    index_by_name = {name.replace(" ", "_"): index for index, name in enumerate(features.names)}
    index_by_name |= {name: index for index, name in enumerate(features.names)}
    for name in expected_names:
        if name not in index_by_name:
            error = build_unknown_name_error("feature", name, features.names, where=f"the inputs of {model.name}")
            raise SensorRobustError(
                f"{error} The sensor provides {_format_names(features.names)}. Check that the model was trained for "
                f"this sensor.{_format_lag_hint(expected_names, model)}"
            )
    column_indices = [index_by_name[name] for name in expected_names]
    return Features(
        names=tuple(features.names[index] for index in column_indices),
        values=features.values[:, column_indices],
        groups=features.groups,
    )


def _format_lag_hint(column_names: Sequence[str], model: Model) -> str:
    max_lag = max(parse_lag_column(name)[1] for name in column_names)
    if max_lag and hasattr(model.input_scaler, "feature_names_in_"):
        return " `input_scaler` gets single rows: fit it before adding lag columns, or put it in the model's pipeline."
    if max_lag:
        return f" For lag columns, set window = {max_lag + 1} in [model]."
    if isinstance(model.window, int) and not model.predictor.window:
        return " Columns that hold earlier rows must be named FEATURE_lag1, FEATURE_lag2 and so on."
    return ""


def scale_inputs(table: Floats, names: Sequence[str], model: Model) -> Floats:
    """Apply `model.input_scaler` to `table`, whose columns are `names`. The scaler is never refitted."""
    scaler = model.input_scaler
    if scaler is None:
        return table

    def transform_rows(rows: Floats) -> Floats:
        if hasattr(scaler, "feature_names_in_"):
            import pandas as pd

            scaler_output = scaler.transform(pd.DataFrame(rows, columns=scaler.feature_names_in_, copy=True))
        else:
            scaler_output = scaler.transform(rows.copy())
        return np.array(scaler_output, dtype=float).reshape(len(rows), -1)  # A copy: the scaler may reuse its buffer.

    with (
        errors_from("`input_scaler`", f"Was it fitted on {_format_names(names)}?"),
        use_import_paths(*model.code_directories),
    ):
        scaled_table = apply_row_wise_scaler("input_scaler", scaler, transform_rows, table)
    if scaled_table.shape[1] != len(names):
        names = [f"scaled {index}" for index in range(scaled_table.shape[1])]
    _validate_feature_count(model.feature_count, names, model)
    expected_names = [name.replace(" ", "_") for name in model.predictor.feature_names or ()]
    actual_names = [name.replace(" ", "_") for name in names]
    if expected_names != actual_names and set(expected_names) == set(actual_names):
        return scaled_table[:, [actual_names.index(name) for name in expected_names]]
    return scaled_table


def _validate_feature_count(expected_count: int | None, names: Sequence[str], model: Model) -> None:
    if expected_count is None or expected_count == len(names):
        return
    if isinstance(model.window, int) and expected_count == len(names) * model.window:  # A flattened window.
        return
    if model.predictor.window and model.window == len(names):
        raise build_axis_order_error(model.name, features_first=model.features_first)
    raise SensorRobustError(
        f"{model.name} takes {expected_count} features, but gets {len(names)}: {_format_names(names)}. Set `channels`, "
        "`covariates` or `features` in [sensor], and `window` in [model], to the values used in training."
    )


def _format_names(names: Sequence[str]) -> str:
    if len(names) <= _MAX_LISTED_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:6])}, … {names[-1]}"
