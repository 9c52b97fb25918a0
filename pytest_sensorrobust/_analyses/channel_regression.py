"""A regression of a sensor's channels on the gas and the covariates, with its residuals."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._types.sensor import Sensor
from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices, remap_starts
from .units.conditional_model import compute_column_scales
from .units.periods import SECONDS_PER_DAY
from .units.regressors import generate_gas_regressors, select_window_lengths
from .units.unit_views import compute_fingerprint, get_clock_starts

_MAX_SAMPLED_ROWS = 4096  # Applies separately to the training rows and the scored rows.


@dataclass(frozen=True)
class ChannelRegression:
    """An ordered sample of the training and scored rows, and each channel's regression on gas and covariates."""

    response: Floats
    covariates: Floats
    concentrations: Floats
    """(rows, gases): the true concentrations, or NaN. It has no columns for classification."""
    duration_days: float
    window_lengths: tuple[int, ...]
    gas_slopes: Floats
    """(gas regressors, channels)"""
    covariate_slopes: Floats
    """(covariates, channels), at constant gas."""
    residuals: Floats
    """The component of `response` that neither gas nor covariates explain."""
    covariate_component: Floats
    """The component of `response` that only the covariates explain."""

    def compute_gas_components(self, truth: Truth) -> tuple[Floats, Floats]:
        """Return the components of every row's response that are linear in the gas and in its square root."""
        assert truth.targets is not None
        regressors = generate_gas_regressors(truth.targets, get_clock_starts(truth), self.window_lengths)
        components = np.zeros((2, len(truth.targets), self.response.shape[1]))
        for index, (regressor, slopes) in enumerate(zip(regressors, self.gas_slopes, strict=True)):
            components[index % 2] += np.outer(regressor, slopes)
        return components[0], components[1]


def fit_channel_regression(sensor: Sensor, signals: Signals, scored_rows: Indices) -> ChannelRegression:
    """Fit the channels on the training rows of `sensor` and on `scored_rows`."""
    if sensor.truth.per_exposure:
        exposure_indices = sensor.truth.build_timeline(signals).stretch
        scored_rows = np.flatnonzero(np.isin(exposure_indices, exposure_indices[scored_rows]))
    datasets = [(signals, sensor.truth, scored_rows)]
    training = sensor.training()
    if training is not None:
        training_signals = training.read({})
        datasets.insert(0, (training_signals, training.truth, np.arange(len(training_signals.values))))
    # Rows without `time` may be independent samples, and a window over much of a recording would absorb its drift.
    max_window_length = 0
    if sensor.truth.time is not None:
        max_window_length = sum(len(rows) for *_, rows in datasets) // 4
    window_lengths = select_window_lengths(max_window_length)
    samples = (_sample_dataset(*dataset, window_lengths) for dataset in datasets)
    response, covariates, targets, regressors = map(np.concatenate, zip(*samples, strict=True))
    if sensor.truth.task == "classification":
        regressors = np.where(targets[:, :1] == "", np.nan, targets[:, :1] == np.unique(targets))
        targets = np.empty((len(targets), 0))
    else:
        is_labelled = np.isfinite(targets).any(axis=1)
        if is_labelled.any():
            regressors[~is_labelled] = np.nan
    is_selected, (response, covariates, regressors) = _select_complete_rows(response, covariates, regressors)

    # The gas is regressed out of both the channels and the covariates first.
    channel_count = response.shape[1]
    regressor_scales, covariate_scales = compute_column_scales(regressors), compute_column_scales(covariates)
    design = np.column_stack([np.ones(len(regressors)), regressors / regressor_scales])
    dependent_variables = np.hstack([response, covariates / covariate_scales])
    coefficients = np.linalg.lstsq(design, dependent_variables)[0]
    channel_residuals, covariate_residuals = np.hsplit(dependent_variables - design @ coefficients, [channel_count])
    # The small ridge penalty gives a slope of 0 to a covariate that is constant or collinear with the gas.
    penalty = 0.01 * len(covariate_residuals) * np.eye(covariate_residuals.shape[1])
    gram = covariate_residuals.T @ covariate_residuals + penalty
    slopes = np.linalg.solve(gram, covariate_residuals.T @ channel_residuals)
    channel_gas_slopes, covariate_gas_slopes = np.hsplit(coefficients[1:] / regressor_scales[:, None], [channel_count])
    covariate_component = covariate_residuals @ slopes
    return ChannelRegression(
        response=response,
        covariates=covariates,
        concentrations=targets[is_selected],
        duration_days=sum(_compute_duration_days(truth, rows) for _, truth, rows in datasets),
        window_lengths=window_lengths,
        gas_slopes=channel_gas_slopes - covariate_gas_slopes @ slopes,
        covariate_slopes=slopes / covariate_scales[:, None],
        residuals=channel_residuals - covariate_component,
        covariate_component=covariate_component,
    )


def _sample_dataset(
    signals: Signals, truth: Truth, rows: Indices, window_lengths: tuple[int, ...]
) -> tuple[Floats, ...]:
    """Return the response, covariates, targets and gas regressors of a sample of `rows`, independent of file order."""
    chunks = _split_by_clock(truth, rows)
    if len(chunks) > 1:
        chunks.sort(key=lambda chunk: compute_fingerprint(signals.values[chunk]))
    rows = np.concatenate(chunks)
    if len(rows) > _MAX_SAMPLED_ROWS:
        # The sample is random because a fixed stride could alias with the daily cycle or the exposure length.
        rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), _MAX_SAMPLED_ROWS, replace=False))]
    response = signals.values[rows]
    if signals.baseline is not None:
        response = response - np.broadcast_to(signals.baseline, signals.values.shape)[rows]
    targets = truth.targets
    if targets is None:
        targets = np.empty((len(signals.values), 0))
    regressors: Iterable[Floats] = ()
    if truth.task == "regression":
        regressors = generate_gas_regressors(targets, get_clock_starts(truth), window_lengths)
    return response, _stack_columns(signals.covariates.values(), rows), targets[rows], _stack_columns(regressors, rows)


def _stack_columns(columns: Iterable[Floats], rows: Indices) -> Floats:
    """Return an array of shape (rows, columns). `columns` may be empty."""
    return np.array([column[rows] for column in columns]).reshape(-1, len(rows)).T


def _select_complete_rows(*tables: Floats) -> tuple[NDArray[np.bool_], list[Floats]]:
    """Return a mask of the rows with the fewest missing values, and those rows of `tables` with means imputed."""
    joined_table = np.hstack(tables)
    is_missing = ~np.isfinite(joined_table)
    missing_counts = is_missing.sum(axis=1)
    is_selected = missing_counts == missing_counts.min()
    selected_table = joined_table[is_selected]
    column_means = np.ma.masked_invalid(selected_table).mean(axis=0).filled(0)
    imputed_table = np.where(is_missing[is_selected], column_means, selected_table)
    return is_selected, np.hsplit(imputed_table, np.cumsum([table.shape[1] for table in tables[:-1]]))


def _compute_duration_days(truth: Truth, rows: Indices) -> float:
    if truth.time is None:
        return 0.0
    if truth.time.dtype.kind == "M":
        return float(np.ptp(truth.time[rows]) / np.timedelta64(1, "D"))
    return sum(float(np.ptp(truth.time[chunk])) for chunk in _split_by_clock(truth, rows)) / SECONDS_PER_DAY


def _split_by_clock(truth: Truth, rows: Indices) -> list[Indices]:
    """Split the ascending `rows` into chunks that share a clock."""
    return np.split(rows, remap_starts(get_clock_starts(truth), rows)[1:])
