"""Decode a model's raw output. For a regression, that gives numbers and an interval in the target's units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError, errors_from
from .._types.model import Model
from .._types.output_roles import SCORE_ROLES
from .._types.signals import Truth
from .label_decoding import decode_classification
from .output_checks import Mask, convert_to_numbers, decode_flags, validate_finite_output
from .predictions import PredictionResult, map_interval
from .raw_output import RawOutput, get_output_names
from .scaler_checks import apply_row_wise_scaler
from .unit_rows import make_read_only


def decode_output(output: RawOutput, model: Model, truth: Truth) -> PredictionResult:
    """Return the predictions in `output`, with one column per gas. Those of flagged rows are missing."""
    if truth.task == "classification":
        return decode_classification(output, model, truth)
    return _decode_regression(output, model, truth)


def _decode_regression(output: RawOutput, model: Model, truth: Truth) -> PredictionResult:
    _validate_regression_output(output, model, truth)
    predictions = convert_to_numbers(output, "prediction", model)
    is_flagged = decode_flags(output, predictions.shape[1], model)
    validate_finite_output(predictions, is_flagged)
    interval = None
    if "lower" in output.tables:
        interval = np.stack([convert_to_numbers(output, role, model) for role in ("lower", "upper")], axis=-1)
    if model.target_scaler is not None:
        predictions = _invert_scaling(predictions, is_flagged, model)
        validate_finite_output(predictions, is_flagged)
        if interval is not None:
            interval = map_interval(interval, lambda bounds: _invert_scaling(bounds, is_flagged, model))
    if is_flagged is not None:
        predictions = np.where(is_flagged, np.nan, predictions)
    if model.target_scaler is not None and truth.names:
        output_names = get_output_names(model, truth)
        columns = [output_names.index(name) for name in truth.names]
        predictions = predictions[:, columns]
        if interval is not None:
            interval = interval[:, columns]
    return PredictionResult(make_read_only(predictions), can_flag=is_flagged is not None, interval=interval)


def _validate_regression_output(output: RawOutput, model: Model, truth: Truth) -> None:
    tables = output.tables
    if model.abstain_label is not None:
        raise SensorRobustError(
            f"`abstain_label` applies only to classification. Remove it, and let {model.name} return a `fault`, or "
            'set task = "classification" in [sensor].'
        )
    has_classes = model.predictor.classes is not None or model.classes
    has_text = "prediction" not in tables or tables["prediction"].dtype.kind not in "fiub"
    if has_classes or has_text or not tables.keys().isdisjoint(SCORE_ROLES):
        raise SensorRobustError(
            f'{model.name} returns classes or text. For a classifier, set task = "classification" in [sensor].'
        )
    column_count = tables["prediction"].shape[1]
    if truth.names and column_count != len(truth.names):
        raise SensorRobustError(
            f"{model.name} returned the wrong shape: {column_count} value(s) per row, for the {len(truth.names)} "
            f"target(s) {', '.join(truth.names)}. List one `target` for each output, in the model's order; "
            "a model that predicts every step of its window must return the last step only. For an interval or a "
            "fault flag, set `output_roles` in [model]."
        )
    for role in ("lower", "upper"):
        if role in tables and tables[role].shape[1] != column_count:
            raise SensorRobustError(
                f"The `{role}` of {model.name} must have the {column_count} column(s) of its prediction, got "
                f"{tables[role].shape[1]}."
            )


def _invert_scaling(table: NDArray[Any], is_flagged: Mask | None, model: Model) -> NDArray[Any]:
    """A flagged value may be anything, and a scaler may reject NaN, so the scaler gets 0 instead."""

    def invert_rows(rows: NDArray[Any]) -> NDArray[Any]:
        return np.array(model.target_scaler.inverse_transform(rows.astype(float))).reshape(rows.shape)

    if is_flagged is not None:
        table = np.where(is_flagged, 0, table)
    with errors_from("`target_scaler`", "Was it fitted on the target?"):
        table = apply_row_wise_scaler("target_scaler", model.target_scaler, invert_rows, table)
    if table.dtype in (np.float32, np.float64):
        return table
    return table.astype(float)
