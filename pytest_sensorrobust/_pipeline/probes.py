"""Reject a model whose scores would be invalid: random, stateful, non-causal, constant or batch-dependent."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.signals import Truth
from .._types.timeline import Floats, Indices
from .inference import BatchPredictor
from .output_checks import NonFiniteError
from .output_decoding import decode_output
from .predictions import PredictionResult
from .raw_output import RawOutput
from .row_selection import ScoredRows, extract_windows, is_present

_PROBE_SAMPLE_COUNT = 128
_PROBE_SEQUENCE_ROW_COUNT = 512
# Fractions of the outputs' standard deviation. Another batch size changes the rounding; repeating a batch does not.
_BATCH_TOLERANCE = 1e-3
_REPEAT_TOLERANCE = 1e-6


def probe_model(inference: BatchPredictor, table: Floats, rows: ScoredRows) -> Callable[[], None]:
    """Probe the model on the clean inputs in `table`.

    Return a function that raises if the model's output for those inputs has changed since.
    """
    model = inference.model
    # State in a closure or a global survives cloning, so only repeating the probe detects it.
    may_keep_state = model.predictor.runs_user_code or not model.predictor.thread_safe
    repeat_probe: Callable[[], RawOutput]
    if model.window == "full":
        longest_sequence = table[max(rows.sequences, key=lambda sequence: sequence.stop - sequence.start)]
        repeat_probe = partial(inference.predict_sequence, longest_sequence[: model.warmup + _PROBE_SEQUENCE_ROW_COUNT])
        expected_output = repeat_probe()
        _validate_repeatability(model.name, expected_output, repeat_probe())
        if model.causal and not inference.truth.per_exposure:
            _validate_causality(inference, longest_sequence, expected_output)
    else:
        sample_indices = np.unique(np.linspace(0, len(rows.window_ends) - 1, _PROBE_SAMPLE_COUNT).astype(int))
        inputs = extract_windows(table, rows.window_ends[sample_indices], inference.window, model.predictor.dtype)
        expected_output = _probe_batch_independence(inference, inputs)
        repeat_probe = partial(_predict_with_clone, inference, inputs)
        if may_keep_state and model.predictor.thread_safe:
            # The repeated probe competes with the thread pool for a core, so it uses fewer samples.
            repeat_probe = partial(_predict_with_clone, inference, inputs[::8])
            expected_output = repeat_probe()

    if not may_keep_state:
        return lambda: None
    return lambda: _validate_repeatability(model.name, expected_output, repeat_probe())


def _predict_with_clone(inference: BatchPredictor, inputs: NDArray[Any]) -> RawOutput:
    return inference.predict_batch(inference.clone_predictor(), inputs.copy())


def _validate_causality(inference: BatchPredictor, sequence: Floats, prefix_output: RawOutput) -> None:
    """Raise if truncating `sequence` changes the output for the remaining rows.

    `prefix_output` is the output for one prefix of `sequence`; this function predicts a few more.
    """
    warmup = inference.model.warmup
    if len(sequence) - warmup < 2:
        return
    full_output = prefix_output
    if prefix_output.row_count != len(sequence):
        full_output = inference.predict_sequence(sequence)
    scored_output = full_output.take_rows(slice(warmup, None))
    # Smoothing a label or a flag over later rows is detectable only where it changes.
    change_lengths = {warmup + 2 + _find_largest_change(table) for table in scored_output.tables.values()}
    # Of two adjacent cuts, one lies inside a block, whatever the block length of a model that looks ahead in blocks.
    middle_length = (warmup + prefix_output.row_count + 1) // 2
    prefix_lengths = {middle_length, middle_length + 1, *change_lengths} - {len(sequence)}
    other_outputs = [inference.predict_sequence(sequence[:length]) for length in sorted(prefix_lengths)]
    for output in (prefix_output, *other_outputs):
        row_count = output.row_count
        if not _are_outputs_close(scored_output, output.take_rows(slice(warmup, None)), slice(row_count - warmup)):
            raise _build_look_ahead_error(inference.model.name, row_count)


def _build_look_ahead_error(model_name: str, row_count: int) -> SensorRobustError:
    return SensorRobustError(
        f"{model_name} looks ahead: its outputs for the first {row_count:,} rows of a sequence "
        "depend on later rows, which are not available on a device. Use only earlier rows, or set `warmup` to "
        "the length of a start-up calibration. For an offline algorithm, set causal = false in [model]."
    )


def probe_flag(inference: BatchPredictor, table: Floats, rows: ScoredRows, index: int) -> None:
    """Raise unless the model, which has flagged the prediction at `index`, also does so from that row's own inputs.

    `probe_model` cannot show this for a flag that only a fault sets.
    """
    model, end_row = inference.model, int(rows.window_ends[index])
    if model.window != "full":
        inputs = extract_windows(table, rows.window_ends[[index]], inference.window, model.predictor.dtype)
        output, error = _predict_with_clone(inference, inputs), _build_batch_error(model.name)
    elif model.causal and not inference.truth.per_exposure:
        start_row = next(sequence.start for sequence in rows.sequences if end_row < sequence.stop)
        output = inference.predict_sequence(table[start_row : end_row + 1]).take_rows(slice(-1, None))
        error = _build_look_ahead_error(model.name, end_row + 1 - start_row)
    else:
        return
    with suppress(NonFiniteError):
        if not is_present(decode_output(output, model, inference.truth).predictions).all():
            return
    raise error


def _find_largest_change(table: NDArray[Any]) -> int:
    """Return the index of the row that differs most from the next one."""
    if table.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return int(np.abs(np.nan_to_num(np.diff(table, axis=0))).sum(axis=1).argmax())
    return int((table[1:] != table[:-1]).sum(axis=1).argmax())


def _probe_batch_independence(inference: BatchPredictor, inputs: NDArray[Any]) -> RawOutput:
    """Return the output for `inputs`. Raise if it is not repeatable, or if one sample's output depends on another."""
    model_name = inference.model.name
    predictor = inference.clone_predictor()
    flat_inputs = inputs.reshape(len(inputs), -1)
    distances = (np.abs(flat_inputs - flat_inputs[0]) / (flat_inputs.std(axis=0) + 1e-30)).sum(axis=1)
    modified_inputs = inputs.copy()
    modified_inputs[0] = inputs[distances.argmax()]
    # A subset of similar samples shifts any batch statistic by enough to change even a class label.
    indices_by_distance = np.argsort(distances)
    subset_size = max(len(inputs) // 4, 2)
    subsets = np.sort(indices_by_distance[:subset_size]), np.sort(indices_by_distance[-subset_size:])

    expected_output = inference.predict_batch(predictor, inputs.copy())
    modified_output = inference.predict_batch(predictor, modified_inputs)
    subset_matches = [
        _are_outputs_close(expected_output, inference.predict_batch(predictor, inputs[subset]), subset)
        for subset in subsets
    ]
    _validate_repeatability(model_name, expected_output, inference.predict_batch(predictor, inputs.copy()))
    other_rows = slice(1, None)
    if not (
        _are_outputs_close(expected_output, modified_output.take_rows(other_rows), other_rows) and all(subset_matches)
    ):
        raise _build_batch_error(model_name)
    return expected_output


def _build_batch_error(model_name: str) -> SensorRobustError:
    return SensorRobustError(
        f"The output of {model_name} for one row depends on the other rows of its batch. Common causes: the wrong "
        "axis order (inputs are batch, time, feature; use batch_first=True), batch norm in training mode, or "
        'scaling by the batch. For a streaming algorithm, set window = "full".'
    )


def _are_outputs_close(
    reference: RawOutput, actual: RawOutput, rows: Indices | slice = slice(None), *, tolerance: float = _BATCH_TOLERANCE
) -> bool:
    return reference.tables.keys() == actual.tables.keys() and all(
        _are_tables_close(table, actual.tables[role], rows, tolerance) for role, table in reference.tables.items()
    )


def _are_tables_close(reference: NDArray[Any], actual: NDArray[Any], rows: Indices | slice, tolerance: float) -> bool:
    """Return whether `actual` equals `reference[rows]`, within `tolerance` standard deviations of `reference`."""
    expected = reference[rows]
    if expected.shape != actual.shape:
        return False
    if (expected == actual).all():
        return True
    if reference.dtype.kind != "f" or actual.dtype.kind != "f":
        return False
    finite_values = np.where(np.isfinite(reference), reference, 0)
    rounding_error = 16 * np.finfo(reference.dtype).eps * np.abs(finite_values).max(axis=0)
    absolute_tolerance = tolerance * finite_values.std(axis=0) + rounding_error
    return bool(np.isclose(expected, actual, rtol=0, atol=absolute_tolerance, equal_nan=True).all())


def _validate_repeatability(model_name: str, expected_output: RawOutput, actual_output: RawOutput) -> None:
    if not _are_outputs_close(expected_output, actual_output, tolerance=_REPEAT_TOLERANCE):
        raise SensorRobustError(
            f"{model_name} gives different outputs for the same inputs: it is random, or keeps state between calls. "
            "Switch off dropout (training mode) before saving or exporting. Write a streaming algorithm as a class, "
            'with window = "full", so that its state is reset for each sequence.'
        )


def is_constant(values: NDArray[Any]) -> bool:
    """Return whether the 1-D `values` that are not missing are equal, up to single-precision rounding.

    False if there are none.
    """
    if values.dtype.kind != "f":
        values = values[is_present(values)]
        return bool(len(values) and (values == values[0]).all())
    if not len(values):
        return False
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(high - low <= 4 * np.finfo(np.float32).eps * max(abs(low), abs(high)))


def validate_interval_order(model_name: str, clean: PredictionResult) -> None:
    if clean.interval is None:
        return
    is_reversed = (clean.interval[..., 0] > clean.interval[..., 1]) & is_present(clean.predictions)
    if is_reversed.any():
        lower, upper = clean.interval[is_reversed][0]
        raise SensorRobustError(
            f"The interval of {model_name} is reversed on {is_reversed.any(axis=1).sum():,} of {len(is_reversed):,} "
            f"rows, as in lower = {lower:.6g} and upper = {upper:.6g}. Check the order of its outputs and of "
            "`output_roles`. If its quantiles cross, sort them in the model."
        )


def validate_informative_output(
    model_name: str, predictions: NDArray[Any], targets: NDArray[Any] | None, truth: Truth
) -> None:
    """Raise if the clean `predictions` are constant and their `targets` are not, or have none of the target's classes.

    On a constant target, as in clean air, `validate_varying_output` rejects the relative quantities instead.
    """
    for index, column in enumerate(predictions.T):
        if not is_constant(column):
            continue
        if targets is None or not is_constant(targets[is_present(targets[:, index]), index]):
            column = column[is_present(column)]
            raise SensorRobustError(
                f"The output of {model_name} is constant ({column[0]} on all {len(column):,} scored rows), so it would "
                "pass any relative limit. Check that it is trained, that its inputs are scaled, and that the data vary."
            )
    if truth.task == "classification" and truth.targets is not None:
        target_labels = np.unique(truth.targets[truth.targets != ""])
        predicted_labels = np.unique(predictions[is_present(predictions)])
        if len(predicted_labels) and not np.isin(predicted_labels, target_labels).any():
            raise SensorRobustError(
                f"{model_name} returns labels such as {str(predicted_labels[0])!r}, but the target has "
                f"{', '.join(target_labels[:8])}. Name its outputs with `classes` in [model]; it must return a label, "
                "or one score per class."
            )
