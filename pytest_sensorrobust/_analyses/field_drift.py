"""The built-in distribution of field drift, over which the field score averages a model's error.

A scenario combines a seasonal shift with sensor ageing, both scaled to the sensor's data. The constants were tuned on
the development tasks of benchmarks/field_score; docs/field-score.md has the results.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.timeline import Floats, Indices
from .channel_regression import ChannelRegression, fit_channel_regression
from .units.conditional_model import compute_column_scales

SCENARIO_COUNT = 60  # Together with the clean evaluation, the score needs at most 64 evaluations.

_BLOCK_COUNT = 32  # Block means keep the slow changes of a covariate and remove its daily cycle.
_MAX_EXTRAPOLATION_FACTOR = 6.0  # The seasonal shift relative to the slow changes within a short recording.
_DAYS_PER_YEAR = 365
_MAX_SEASONAL_SHIFT = 2.3  # In standard deviations of a covariate. Limits recordings that span a change of season.
_COVARIATE_SLOPE_FACTOR = 0.6  # The fitted covariate slopes are partly spurious, so they are shrunk.
_MAX_DISCRETE_VALUES = 8  # A covariate with at most this many distinct values is a setting and has no seasonal shift.
_MAX_LOG_GAS_FACTOR_STD = 0.4  # The standard deviation of the logarithm of the factor on all concentrations.

_COVARIATE_INSTABILITY_WEIGHT = 2.0  # A channel that is sensitive to the covariates is assumed to be less stable.
_MIN_INSTABILITY = 0.1  # As a fraction of the channel's standard deviation: a channel that was stable also ages.
_MAX_INSTABILITY = 0.08  # As a fraction of the channel's RMS response.
_MEAN_GAIN_LOSS = 0.5  # In multiples of the channel's instability.
_INDEPENDENT_DRIFT_STD = 0.4  # The drift that is uncorrelated between channels, in multiples of the instability.
_COMMON_GAIN_FACTOR = 0.25  # The gain change common to all channels, in multiples of standard deviation ÷ RMS response.
_MAX_COMMON_GAIN_STD = 0.2
_MIN_READING_FRACTION = 0.1  # The lower bound of a drifted non-negative reading, relative to the original.


@dataclass(frozen=True)
class Scenario:
    """Drifted signals, and the corresponding factor on the true concentrations."""

    signals: Signals
    gas_factor: float


def generate_scenarios(
    sensor: Sensor, signals: Signals, scored_rows: Indices, scenario_indices: Sequence[int] = range(SCENARIO_COUNT)
) -> Iterator[Scenario]:
    """Yield a drifted copy of the clean `signals` for each of `scenario_indices`, determined by `sensor.seed`."""
    ageing_samples, gas_samples, season_samples = _sample_latent_variables(signals, sensor.seed)
    regression = fit_channel_regression(sensor, signals, scored_rows)
    covariate_shifts = _compute_seasonal_shifts(regression, season_samples)
    # Only a sensor with seasonal covariates is outdoors, where concentrations change too; a laboratory controls them.
    log_gas_factor_std = 0.0
    if covariate_shifts.any():
        log_gas_factor_std = _compute_log_gas_factor_std(regression)
    gas_factors = np.exp(log_gas_factor_std * gas_samples[:, 0])
    gas_components = None
    if log_gas_factor_std:
        gas_components = regression.compute_gas_components(sensor.truth)

    gains, offsets = _compute_gains_and_offsets(regression, ageing_samples)
    if signals.baseline is None:
        response = signals.values
        # The gain acts on the entire reading, so it already includes the offset of a channel that never changes sign.
        low, high = np.quantile(regression.response, [0.05, 0.95], axis=0)
        offsets[:, ~((low < 0) & (high > 0))] = 0
    else:
        # A row with a missing baseline must keep its reading, because the set of scored rows is fixed.
        response = np.nan_to_num(signals.values - signals.baseline)
    offsets += _COVARIATE_SLOPE_FACTOR * covariate_shifts @ regression.covariate_slopes
    lower_bounds = _compute_lower_bounds(signals.values)

    for index in scenario_indices:
        gain, gas_factor = gains[index], gas_factors[index]
        values = response * (gain - 1)
        values += signals.values
        values += offsets[index]
        if gas_components is not None:
            linear_component, square_root_component = gas_components
            values += linear_component * (gain * (gas_factor - 1))
            values += square_root_component * (gain * (np.sqrt(gas_factor) - 1))
        np.maximum(values, lower_bounds, out=values)
        covariates = {
            name: np.maximum(covariate + shift, _compute_lower_bounds(covariate))
            for (name, covariate), shift in zip(signals.covariates.items(), covariate_shifts[index], strict=True)
        }
        yield Scenario(replace(signals, values=values, covariates=covariates), gas_factor)


def _sample_latent_variables(signals: Signals, seed: int) -> list[Floats]:
    """Return standard normal samples for ageing, the gas factor and the seasonal shifts, with one row per scenario."""
    channel_count = len(signals.channels)
    common_gain_column, gas_column, first_covariate_column = range(2 * channel_count, 2 * channel_count + 3)
    samples = _sample_antithetic_normals(first_covariate_column + len(signals.covariates), np.random.default_rng(seed))
    # Samples are assigned in the sorted order of the names, so that they do not depend on the column order.
    channel_ranks = np.argsort(np.argsort(list(signals.channels)))
    covariate_ranks = np.argsort(np.argsort(list(signals.covariates)))
    ageing_columns = [*channel_ranks, *channel_ranks + channel_count, common_gain_column]
    samples = samples[:, [*ageing_columns, gas_column, *covariate_ranks + first_covariate_column]]
    return np.hsplit(samples, [gas_column, first_covariate_column])


def _compute_seasonal_shifts(regression: ChannelRegression, samples: Floats) -> Floats:
    """Return each covariate's shift in each scenario, extrapolated from the slow changes in the recording."""
    covariates = regression.covariates
    blocks = np.array_split(covariates, min(_BLOCK_COUNT, len(covariates)))
    block_means = np.array([block.mean(axis=0) for block in blocks])
    extrapolation_factor = np.clip(_DAYS_PER_YEAR / max(regression.duration_days, 1), 1, _MAX_EXTRAPOLATION_FACTOR)
    is_continuous = np.array([len(np.unique(column)) > _MAX_DISCRETE_VALUES for column in covariates.T])
    shift_stds = np.minimum(
        extrapolation_factor * block_means.std(axis=0), _MAX_SEASONAL_SHIFT * covariates.std(axis=0)
    )
    return np.where(is_continuous, shift_stds, 0) * _correlate_samples(samples, block_means)


def _compute_log_gas_factor_std(regression: ChannelRegression) -> float:
    """Return the relative variation of the most constant gas, capped, so that a gas such as oxygen does not double."""
    relative_stds = []
    for concentrations in regression.concentrations.T:
        finite_values = concentrations[np.isfinite(concentrations), None]
        if len(finite_values):
            relative_stds.append(float(_divide_by_rms(finite_values.std(axis=0), finite_values)[0]))
    if not relative_stds:
        return 0.0
    return min(_MAX_LOG_GAS_FACTOR_STD, *relative_stds)


def _compute_gains_and_offsets(regression: ChannelRegression, samples: Floats) -> tuple[Floats, Floats]:
    """Return each channel's ageing in each scenario. It grows with the variance that the gas does not explain."""
    response, residuals = regression.response, regression.residuals
    channel_count = response.shape[1]
    gain_samples, offset_samples, common_gain_samples = np.hsplit(samples, [channel_count, 2 * channel_count])
    response_stds = response.std(axis=0)
    instability_terms = [
        residuals.std(axis=0),
        _COVARIATE_INSTABILITY_WEIGHT * regression.covariate_component.std(axis=0),
        _MIN_INSTABILITY * response_stds,
    ]
    instability = np.minimum(np.linalg.norm(instability_terms, axis=0), _MAX_INSTABILITY * _compute_rms(response))
    common_gain_stds = np.minimum(_COMMON_GAIN_FACTOR * _divide_by_rms(response_stds, response), _MAX_COMMON_GAIN_STD)
    gain_samples = _correlate_samples(gain_samples, residuals, independent_std=_INDEPENDENT_DRIFT_STD)
    offset_samples = _correlate_samples(offset_samples, residuals, independent_std=_INDEPENDENT_DRIFT_STD)
    log_gains = (gain_samples - _MEAN_GAIN_LOSS) * _divide_by_rms(instability, response)
    return np.exp(log_gains + common_gain_stds * common_gain_samples), offset_samples * instability


def _compute_rms(table: Floats) -> Floats:
    return np.sqrt(np.mean(table**2, axis=0))


def _divide_by_rms(values: Floats, table: Floats) -> Floats:
    """Divide each of `values` by the RMS of the corresponding column of `table`. An all-zero column gives 0."""
    return values / np.where(table.any(axis=0), _compute_rms(table), np.inf)


def _sample_antithetic_normals(column_count: int, random: np.random.Generator) -> Floats:
    """Return orthogonalised standard normal samples in antithetic pairs, which reduces the variance between seeds."""
    pair_count = SCENARIO_COUNT // 2
    left_vectors, _, right_vectors = np.linalg.svd(
        random.standard_normal((pair_count, column_count)), full_matrices=False
    )
    samples = left_vectors @ right_vectors * np.sqrt(max(pair_count, column_count))
    return np.vstack([samples, -samples])


def _correlate_samples(samples: Floats, table: Floats, *, independent_std: float = 0.0) -> Floats:
    """Give `samples` the correlations of the columns of `table`, plus an independent term with `independent_std`."""
    standardised_table = (table - table.mean(axis=0)) / compute_column_scales(table)
    _, singular_values, axes = np.linalg.svd(standardised_table / np.sqrt(len(table)), full_matrices=False)
    axis_scales = np.hypot(singular_values, independent_std) - independent_std
    # The symmetric square root does not depend on the signs of the singular vectors, which vary with the LAPACK build.
    return independent_std * samples + (samples @ axes.T * axis_scales) @ axes


def _compute_lower_bounds(values: Floats) -> Floats:
    """Return bounds that keep positive columns positive, since features may take their logarithm."""
    return np.where((values < 0).any(axis=0), -np.inf, _MIN_READING_FRACTION * values)
