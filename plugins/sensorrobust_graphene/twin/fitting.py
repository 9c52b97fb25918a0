"""Fit one channel. No function in this module receives the held-out rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from msgspec.structs import replace
from scipy.optimize import least_squares, nnls

from pytest_sensorrobust.plugin_api import Floats

from .conditions import GasHistory
from .model import ChannelModel, Site, solve_coverage

FITTED_FRACTION = 0.7
EXPONENT_BOUNDS = (0.3, 2.0)
_MAX_SITE_CLASSES = 3
_MIN_IMPROVEMENT_FACTOR = 1.1
"""A structure with more parameters must reduce the forecast error by this factor."""
_MIN_DOWNSAMPLED_ROWS = 1000
_MAX_UNPENALISED_GAIN = 2.0
"""The total gain, as a multiple of the range of the readings, up to which there is no penalty."""
_GAIN_PENALTY_EXPONENT = 0.05
"""Above `_MAX_UNPENALISED_GAIN`, ten times the gain must reduce the error by 11 %."""


@dataclass(frozen=True)
class ModelStructure:
    """The terms that a model includes."""

    class_count: int
    has_drift: bool
    has_initial_coverage: bool

    @property
    def parameter_count(self) -> int:
        """Excludes the parameters that every structure has."""
        return self.class_count * (3 + int(self.has_initial_coverage)) + int(self.has_drift)


_STRUCTURES = sorted(
    (ModelStructure(*fields) for fields in product(range(1, _MAX_SITE_CLASSES + 1), (False, True), (False, True))),
    key=lambda structure: structure.parameter_count,
)


def compute_rate_bounds(history: GasHistory) -> Floats:
    """Return (minimum, maximum) rates per second: for adsorption at the maximum concentration, then for desorption.

    Slower rates have no measurable effect within the recording, and faster ones reach equilibrium within one row.
    """
    min_rates = np.array([0.1, 0.005]) / history.elapsed_s[-1]
    max_rates = np.array([50, 10]) / history.median_step_s
    return np.column_stack([min_rates, max_rates])


def fit_channel(history: GasHistory, readings: Floats) -> ChannelModel:
    """Select a structure on downsampled rows, then fit it to all `readings` and estimate the noise."""
    coarse_history, coarse_readings = _downsample_rows(history, readings)
    structure, initial_model = _select_structure(coarse_history, coarse_readings)
    model = _LeastSquaresProblem(structure, coarse_history, coarse_readings).fit_model(initial_model)
    if coarse_history is not history:
        model = _LeastSquaresProblem(structure, history, readings).refine_model(model)

    active_sites = [site for site in model.sites if site.gain] or model.sites[:1]
    residuals = np.nan_to_num(readings - model.predict_readings(history))
    sum_of_squares = float(residuals @ residuals)
    noise_correlation = 0.0
    if sum_of_squares:
        noise_correlation = max(float(residuals[1:] @ residuals[:-1]) / sum_of_squares, 0.0)
    return replace(
        model,
        sites=tuple(sorted(active_sites, key=lambda site: -site.desorption)),
        noise=(sum_of_squares / np.count_nonzero(~np.isnan(readings)).item()) ** 0.5,
        noise_correlation=noise_correlation,
    )


def _select_structure(history: GasHistory, readings: Floats) -> tuple[ModelStructure, ChannelModel]:
    """Fit every structure to the first rows. Return the smallest with a near-best forecast of the rest, and its fit."""
    valid_rows = np.flatnonzero(~np.isnan(readings))
    split_row = int(valid_rows[round(FITTED_FRACTION * len(valid_rows))])
    models = {
        structure: _LeastSquaresProblem(structure, history.take_prefix(split_row), readings[:split_row]).fit_model()
        for structure in _STRUCTURES
    }
    errors = {structure: _compute_rmse(model, history, readings, split_row) for structure, model in models.items()}
    max_error = _MIN_IMPROVEMENT_FACTOR * min(errors.values())
    selected_structure = next(structure for structure in _STRUCTURES if errors[structure] <= max_error)
    return selected_structure, models[selected_structure]


def _compute_rmse(model: ChannelModel, history: GasHistory, readings: Floats, start: int = 0) -> float:
    return float(np.sqrt(np.nanmean((model.predict_readings(history) - readings)[start:] ** 2)))


def _downsample_rows(history: GasHistory, readings: Floats) -> tuple[GasHistory, Floats]:
    """Average a long recording in blocks that are short enough to preserve 90 % of the concentration's variance."""
    is_valid = ~np.isnan(readings)
    block_size = int(is_valid.sum()) // _MIN_DOWNSAMPLED_ROWS
    while block_size > 1:
        block_starts = np.union1d(np.arange(0, len(readings), block_size), np.flatnonzero(history.is_restart))
        row_counts = np.diff(block_starts, append=len(readings))
        concentration = np.add.reduceat(history.concentration, block_starts) / row_counts
        if np.repeat(concentration, row_counts).var() >= 0.9 * history.concentration.var():
            mean_elapsed_s = np.add.reduceat(history.elapsed_s, block_starts) / row_counts
            step_s = np.diff(mean_elapsed_s, prepend=0)
            coarse_history = GasHistory(
                step_s=step_s,
                max_lead_s=np.minimum(step_s, block_size * history.median_step_s),
                concentration=concentration,
                is_restart=history.is_restart[block_starts],
            )
            valid_counts = np.add.reduceat(is_valid, block_starts)
            reading_sums = np.add.reduceat(np.nan_to_num(readings), block_starts)
            return coarse_history, reading_sums / np.where(valid_counts, valid_counts, np.nan)
        block_size //= 2
    return history, readings


class _LeastSquaresProblem:
    """Variable projection for one structure: baseline, drift and gains are linear, so each iteration solves for them.

    The optimiser's parameter vector holds the exponent and the lead, then three groups with one element per class:
    the logarithm of the adsorption rate at the maximum concentration, the logarithm of the desorption rate, and the
    initial coverage if the structure has one.
    """

    def __init__(self, structure: ModelStructure, history: GasHistory, readings: Floats) -> None:
        self._structure, self._history, self._readings = structure, history, readings
        self._valid_rows = np.flatnonzero(~np.isnan(readings))
        self._max_concentration = float(history.concentration.max()) or 1.0
        self._reading_range = float(np.ptp(readings[self._valid_rows])) or 1.0
        trend_matrix = np.vander(history.elapsed_s[self._valid_rows], 1 + int(structure.has_drift), increasing=True)
        self._trend_basis, self._trend_factor = np.linalg.qr(trend_matrix)
        self._targets = self._remove_trend(readings[self._valid_rows] / self._reading_range)
        class_bounds = np.log(compute_rate_bounds(history))
        if structure.has_initial_coverage:
            class_bounds = np.vstack([class_bounds, (0, 1)])
        self._bounds = np.vstack([EXPONENT_BOUNDS, (0, 1), np.repeat(class_bounds, structure.class_count, axis=0)]).T

    def fit_model(self, initial_model: ChannelModel | None = None) -> ChannelModel:
        """Return the best of several fits, started from rates across the data's time scales and `initial_model`."""
        class_count = self._structure.class_count
        max_log_rate = np.log(1 / self._history.median_step_s)
        min_log_rate = np.log(1 / self._history.max_lead_s.sum())
        log_rates = np.linspace(max_log_rate, min_log_rate, 2 * class_count + 1)[1::2]
        initial_coverage = [0.05] * class_count
        models = [
            self._minimise_residuals(self._pack_parameters(1, 0.5, log_rates, log_rates - log_ratio, initial_coverage))
            for log_ratio in (0, 1.5)
        ]
        if initial_model:
            models.append(self.refine_model(initial_model))
        return min(models, key=self._compute_penalised_rmse)

    def refine_model(self, model: ChannelModel) -> ChannelModel:
        """Return the local optimum that is reached from `model`."""
        log_on_rates = np.log([site.adsorption * self._max_concentration**model.exponent for site in model.sites])
        log_off_rates = np.log([site.desorption for site in model.sites])
        initial_coverage = [site.initial_coverage for site in model.sites]
        parameters = self._pack_parameters(model.exponent, model.lead, log_on_rates, log_off_rates, initial_coverage)
        return self._minimise_residuals(parameters)

    def _compute_penalised_rmse(self, model: ChannelModel) -> float:
        penalty = _compute_regularisation_penalty(model.gains / self._reading_range)
        return _compute_rmse(model, self._history, self._readings) * penalty

    def _minimise_residuals(self, initial_parameters: Floats) -> ChannelModel:
        result = least_squares(
            self._compute_residuals,
            np.clip(initial_parameters, *self._bounds),
            bounds=self._bounds,
            ftol=1e-5,
            gtol=1e-15,
            max_nfev=40,
        )
        return self._build_model(result.x)

    def _compute_residuals(self, parameters: Floats) -> Floats:
        _, residuals = self._solve_gains(solve_coverage(self._history, *self._unpack_parameters(parameters)))
        return residuals

    def _build_model(self, parameters: Floats) -> ChannelModel:
        adsorption, desorption, initial_coverage, exponent, lead = self._unpack_parameters(parameters)
        coverage = solve_coverage(self._history, adsorption, desorption, initial_coverage, exponent, lead)
        relative_gains, _ = self._solve_gains(coverage)
        gains = relative_gains * self._reading_range
        trend = (self._readings - gains @ coverage)[self._valid_rows]
        trend_coefficients = np.linalg.lstsq(self._trend_factor, self._trend_basis.T @ trend)[0].tolist()
        site_rows = np.column_stack([gains, adsorption, desorption, initial_coverage]).tolist()
        sites = tuple(
            Site(gain=gain, adsorption=on_rate, desorption=off_rate, initial_coverage=round(site_coverage, 8))
            for gain, on_rate, off_rate, site_coverage in site_rows
        )
        model = ChannelModel(baseline=trend_coefficients[0], exponent=exponent, lead=lead, sites=sites)
        if self._structure.has_drift:
            return replace(model, drift_per_s=trend_coefficients[1])
        return model

    def _pack_parameters(
        self, exponent: float, lead: float, log_on_rates: Floats, log_off_rates: Floats, initial_coverage: list[float]
    ) -> Floats:
        parameters: Floats = np.r_[exponent, lead, log_on_rates, log_off_rates]
        if self._structure.has_initial_coverage:
            return np.append(parameters, initial_coverage)
        return parameters

    def _unpack_parameters(self, parameters: Floats) -> tuple[Floats, Floats, Floats, float, float]:
        """Return the arguments of `solve_coverage` that follow `history`."""
        exponent, lead = parameters[:2].tolist()
        class_parameters = parameters[2:].reshape(-1, self._structure.class_count)
        adsorption = np.exp(class_parameters[0]) / self._max_concentration**exponent
        desorption = np.exp(class_parameters[1])
        initial_coverage: Floats = np.zeros(self._structure.class_count)
        if self._structure.has_initial_coverage:
            initial_coverage = class_parameters[2]
        return adsorption, desorption, initial_coverage, exponent, lead

    def _solve_gains(self, coverage: Floats) -> tuple[Floats, Floats]:
        """Return the best gains of one sign, so that classes cannot cancel each other, and the penalised residuals."""
        design_matrix = self._remove_trend(coverage[:, self._valid_rows].T)
        positive_gains, positive_error = nnls(design_matrix, self._targets)
        negated_gains, negated_error = nnls(design_matrix, -self._targets)
        if positive_error <= negated_error:
            gains = positive_gains
        else:
            gains = -negated_gains
        return gains, (design_matrix @ gains - self._targets) * _compute_regularisation_penalty(gains)

    def _remove_trend(self, values: Floats) -> Floats:
        return np.asarray(values - self._trend_basis @ (self._trend_basis.T @ values))


def _compute_regularisation_penalty(relative_gains: Floats) -> float:
    """Return a factor on the error that favours small gains: far from saturation only gain × rate is identifiable."""
    return float(max(abs(relative_gains.sum()) / _MAX_UNPENALISED_GAIN, 1) ** _GAIN_PENALTY_EXPONENT)
