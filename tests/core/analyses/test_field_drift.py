import runpy
from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import Bench, load_model
from pytest_sensorrobust._analyses.field_drift import generate_scenarios
from pytest_sensorrobust.plugin_api import Sensor, Signals, Truth

ROW_COUNT = 768
HOURS = np.arange(ROW_COUNT)
NOISE = np.random.default_rng(1).standard_normal((ROW_COUNT, 4))
GAS = 5 + NOISE[:, 0]
TEMPERATURE = 30 + np.sin(HOURS * 2 * np.pi / ROW_COUNT)
STABLE_CHANNEL = 1000 + 20 * GAS
UNSTABLE_CHANNEL = 1000 + 20 * GAS + 30 * NOISE[:, 1]


class TableSensor(Sensor):
    name = "table"

    def __init__(self, *channels, gas=GAS, baseline=None, covariates=None, training=None, seed=0, **truth_options):
        values = np.column_stack(channels).astype(float)
        names = tuple(f"r{index}" for index in range(len(channels)))
        self.signals = Signals(
            channels=names, values=values, span=np.ones(len(names)), baseline=baseline, covariates=covariates or {}
        )
        targets = None
        if gas is not None:
            targets = gas.reshape(len(values), -1)
        self.truth = Truth(targets=targets, **truth_options)
        self.seed, self._training = seed, training

    def read(self, device):
        return self.signals

    def training(self):
        return self._training


def generate_drifted_signals(sensor, scored_rows=None):
    if scored_rows is None:
        scored_rows = np.arange(len(sensor.signals.values))
    return [scenario.signals for scenario in generate_scenarios(sensor, sensor.signals, scored_rows)]


def generate_drifted_readings(sensor, scored_rows=None):
    """Return an array of shape (scenarios, rows, channels)."""
    return np.array([signals.values for signals in generate_drifted_signals(sensor, scored_rows)])


def compute_log_gains(sensor, scored_rows=None):
    return np.log(generate_drifted_readings(sensor, scored_rows)[:, 0] / sensor.signals.values[0])


def compute_covariate_shifts(sensor, name):
    drifted_values = np.array([signals.covariates[name][0] for signals in generate_drifted_signals(sensor)])
    return drifted_values - sensor.signals.covariates[name][0]


def insert_missing_values(values, stride):
    return np.where(HOURS % stride == 1, np.nan, values)


SENSORS = {
    "default": TableSensor(STABLE_CHANNEL, UNSTABLE_CHANNEL, covariates={"T": TEMPERATURE}),
    "signed": TableSensor(GAS - 5, 5 - GAS),
    "missing values": TableSensor(
        insert_missing_values(STABLE_CHANNEL, 5),
        gas=insert_missing_values(GAS, 7),
        covariates={"T": insert_missing_values(TEMPERATURE, 3)},
    ),
    "constant and missing channels": TableSensor(STABLE_CHANNEL, 0 * GAS, 0 * GAS + 7, np.nan * GAS),
    "degenerate covariates": TableSensor(
        STABLE_CHANNEL, covariates={"constant": 0 * GAS + 0.1, "missing": np.nan * GAS, "gas": GAS}
    ),
    "missing baseline": TableSensor(STABLE_CHANNEL, baseline=insert_missing_values(0 * GAS + 1000, 4)[:, None]),
    "two gases": TableSensor(
        STABLE_CHANNEL, UNSTABLE_CHANNEL, gas=np.column_stack([GAS, insert_missing_values(TEMPERATURE, 2)])
    ),
    "an unlabelled gas": TableSensor(
        STABLE_CHANNEL,
        gas=np.column_stack([insert_missing_values(GAS, 3), np.nan * GAS]),
        covariates={"T": TEMPERATURE},
        time=HOURS * 1.0,
    ),
    "signed gas": TableSensor(
        STABLE_CHANNEL, gas=insert_missing_values(GAS - 5, 3), covariates={"T": TEMPERATURE}, time=HOURS * 1.0
    ),
    "constant gas": TableSensor(UNSTABLE_CHANNEL, gas=0 * GAS),
    "no labels": TableSensor(STABLE_CHANNEL, gas=None),
    "classes": TableSensor(STABLE_CHANNEL, gas=np.array(["a", "b", ""])[HOURS % 3], task="classification"),
    "three rows, 128 channels": TableSensor(*np.random.default_rng(2).random((128, 3)), gas=GAS[:3]),
    "more rows than are sampled": TableSensor(np.tile(UNSTABLE_CHANNEL, 7), gas=np.tile(GAS, 7)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sensor", SENSORS.values(), ids=SENSORS)
def test_scenarios_are_distinct_and_preserve_missing_values_and_clean_signals(sensor):
    clean_inputs = sensor.signals.stack_inputs().values.copy()
    drifted_signals = generate_drifted_signals(sensor)
    assert (
        len({signals.values[0, 0] for signals in drifted_signals} - {clean_inputs[0, 0]}) == len(drifted_signals) == 60
    )
    for signals in drifted_signals:
        np.testing.assert_array_equal(np.isfinite(signals.stack_inputs().values), np.isfinite(clean_inputs))
    np.testing.assert_array_equal(sensor.signals.stack_inputs().values, clean_inputs)


def test_scenarios_are_determined_by_the_seed():
    expected, same_seed, other_seed = (
        generate_drifted_readings(TableSensor(UNSTABLE_CHANNEL, seed=seed)) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(expected, same_seed)
    assert not np.allclose(expected, other_seed)


def test_scenarios_are_invariant_to_measurement_units():
    temperature_sensitive_channel = STABLE_CHANNEL + NOISE[:, 2] - 8 * TEMPERATURE
    expected = generate_drifted_readings(
        TableSensor(temperature_sensitive_channel, UNSTABLE_CHANNEL, covariates={"T": TEMPERATURE})
    )
    rescaled = generate_drifted_readings(
        TableSensor(
            temperature_sensitive_channel * 1e-12,
            UNSTABLE_CHANNEL * 1e9,
            gas=GAS * 1e-9,
            covariates={"T": TEMPERATURE * 1e6},
        )
    )
    np.testing.assert_allclose(rescaled / [1e-12, 1e9], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("channel", "instability"),
    [(UNSTABLE_CHANNEL, 30 / 1100), (STABLE_CHANNEL, 0.1 * 20 / 1100), (np.exp(2 * NOISE[:, 1]), 0.08)],
    ids=["residual of the gas regression", "at least 10 % of the standard deviation", "at most 8 % of the response"],
)
def test_mean_gain_loss_is_proportional_to_instability(channel, instability):
    log_gains = compute_log_gains(TableSensor(channel))
    assert log_gains.mean() == pytest.approx(-0.5 * instability, rel=0.06)
    common_gain_std = min(0.25 * channel.std() / np.sqrt(np.mean(channel**2)), 0.2)
    assert log_gains.std() == pytest.approx(np.linalg.norm([instability, 0.4 * instability, common_gain_std]), rel=0.06)


def test_channels_with_correlated_residuals_get_correlated_gains():
    independent_channel = STABLE_CHANNEL + 30 * NOISE[:, 2]
    correlations = np.corrcoef(
        compute_log_gains(TableSensor(UNSTABLE_CHANNEL, 2 * UNSTABLE_CHANNEL, independent_channel)).T
    )[0]
    common_variance = (0.25 * np.hypot(20, 30) / 30) ** 2  # The gain change that is common to all channels.
    assert correlations[1:] == pytest.approx(
        np.array([1 + common_variance, common_variance]) / (1 + 0.4**2 + common_variance), abs=0.06
    )


def test_covariate_sensitivity_increases_instability():
    # The seasonal shifts are antithetic pairs, so the mean reading contains only the gain loss.
    sensor = TableSensor(1100 + 20 * (TEMPERATURE - 30), gas=None, covariates={"T": TEMPERATURE})
    gain_loss = 1 - generate_drifted_readings(sensor).mean() / sensor.signals.values.mean()
    assert gain_loss == pytest.approx(0.5 * 2 * 20 * np.sqrt(0.5) / 1100, rel=0.06)


def test_response_lag_is_excluded_from_instability():
    gas = np.repeat(np.arange(ROW_COUNT // 24) % 2 * 10.0, 24)
    lagged_channel = 1000 + 10 * np.convolve(gas, np.exp(-np.arange(60) / 8) / 8)[:ROW_COUNT]
    timed_instability, untimed_instability = (
        -2 * compute_log_gains(TableSensor(lagged_channel, gas=gas, time=time)).mean() for time in (HOURS * 1.0, None)
    )
    assert timed_instability < 0.25 * untimed_instability


def test_between_class_variance_is_excluded_from_instability():
    class_indices = HOURS % 2
    sensor = TableSensor(1000 + 100 * class_indices, gas=class_indices.astype(str), task="classification")
    assert compute_log_gains(sensor).mean() == pytest.approx(-0.5 * 0.1 * 50 / 1050, rel=0.01)


@pytest.mark.parametrize(
    ("sensor", "zero_reading", "expects_offset"),
    [
        (TableSensor(GAS - GAS[0]), 0, True),
        (TableSensor(1000 + np.abs(GAS - GAS[0]), baseline=np.array([1000.0])), 1000, True),
        (TableSensor(np.abs(GAS - GAS[0])), 0, False),
    ],
    ids=["signed", "baseline", "one-sided"],
)
def test_offset_drift_applies_only_to_signed_channels_or_with_a_baseline(sensor, zero_reading, expects_offset):
    assert (generate_drifted_readings(sensor)[:, 0, 0] != zero_reading).all() == expects_offset


@pytest.mark.parametrize(
    ("time", "extrapolation_factor"),
    [
        (None, 6),
        (HOURS * 20.0, 6),
        (np.linspace(0, 365 / 2 * 86400, ROW_COUNT), 2),
        (np.datetime64("2020-01-01T00") + (24 * HOURS).astype("m8[h]"), 1),
    ],
    ids=["no time", "hours", "half a year", "two years"],
)
def test_shorter_recording_gets_a_larger_extrapolation_factor(time, extrapolation_factor):
    daily_cycle = 5 * np.sin(HOURS * 2 * np.pi / 24)
    covariate_shifts = compute_covariate_shifts(
        TableSensor(STABLE_CHANNEL, covariates={"T": TEMPERATURE + daily_cycle}, time=time), "T"
    )
    assert covariate_shifts.mean() == pytest.approx(0, abs=1e-9)
    assert covariate_shifts.std() == pytest.approx(extrapolation_factor * np.sqrt(0.5), rel=0.01)


def test_seasonal_shift_is_capped_by_the_covariate_std():
    assert compute_covariate_shifts(
        TableSensor(STABLE_CHANNEL, covariates={"T": TEMPERATURE}), "T"
    ).std() == pytest.approx(2.3 * np.sqrt(0.5), rel=0.01)


def test_seasonal_shift_changes_channels_by_their_covariate_slopes():
    sensor = TableSensor(STABLE_CHANNEL - 8 * TEMPERATURE, STABLE_CHANNEL, covariates={"T": TEMPERATURE})
    reading_changes = generate_drifted_readings(sensor)[:, 0] - sensor.signals.values[0]
    assert np.polyfit(compute_covariate_shifts(sensor, "T"), reading_changes, 1)[0] == pytest.approx(
        [-8 * 0.6, 0], abs=0.1
    )


def generate_gas_factors(sensor):
    return np.array([scenario.gas_factor for scenario in generate_scenarios(sensor, sensor.signals, HOURS)])


@pytest.mark.parametrize(
    ("gas", "covariates", "expected_std"),
    [
        (np.exp(GAS), {"T": TEMPERATURE}, 0.4),
        (GAS, {"T": TEMPERATURE}, 1 / np.hypot(5, 1)),
        (np.column_stack([np.exp(GAS), GAS + 95]), {"T": TEMPERATURE}, 0.01),
        (np.exp(GAS), {"fan": HOURS % 2.0}, 0),
        (np.exp(GAS), {}, 0),
    ],
    ids=["at most 0.4", "relative variation", "minimum over gases", "discrete covariate", "no covariate"],
)
def test_gas_factor_varies_only_with_a_continuous_covariate(gas, covariates, expected_std):
    log_factors = np.log(generate_gas_factors(TableSensor(STABLE_CHANNEL, gas=gas, covariates=covariates)))
    assert log_factors.mean() == pytest.approx(0, abs=1e-9)
    assert log_factors.std() == pytest.approx(expected_std, rel=0.06)


def test_gas_factor_is_one_for_classification():
    sensor = TableSensor(
        STABLE_CHANNEL, gas=(HOURS % 2).astype(str), task="classification", covariates={"T": TEMPERATURE}
    )
    assert (generate_gas_factors(sensor) == 1).all()


@pytest.mark.parametrize(
    "compute_response",
    [lambda gas: 20 * gas, lambda gas: 50 * np.sqrt(gas), lambda gas: np.convolve(gas, np.ones(16))[:ROW_COUNT]],
    ids=["linear", "saturating", "slow"],
)
def test_drifted_channels_respond_to_the_scaled_gas(compute_response):
    # With an offset of 1e6 the gain change is negligible, and subtracting the mean removes the remaining ageing.
    sensor = TableSensor(1e6 + compute_response(GAS), covariates={"T": TEMPERATURE}, time=HOURS * 3600.0)
    for factor, signals in zip(generate_gas_factors(sensor), generate_drifted_signals(sensor), strict=True):
        expected = compute_response(factor * GAS)
        np.testing.assert_allclose(signals.values[:, 0] - signals.values.mean(), expected - expected.mean(), atol=0.01)


def test_field_score_uses_scaled_targets_and_penalises_a_clipped_model():
    gas = 4 + 2 * np.random.default_rng(3).random(ROW_COUNT)
    sensor = TableSensor(1000 + 20 * gas, gas=gas, covariates={"T": TEMPERATURE})
    unclipped_bench, clipped_bench = (
        Bench(load_model(lambda inputs, bounds=bounds: np.clip((inputs[:, 0] - 1000) / 20, *bounds)), sensor)
        for bounds in ((0, 100), (4, 6))
    )
    assert clipped_bench.evaluate().mae == pytest.approx(unclipped_bench.evaluate().mae, abs=1e-4)
    errors = [
        np.abs((signals.values[:, 0] - 1000) / 20 - factor * gas).mean()
        for factor, signals in zip(generate_gas_factors(sensor), generate_drifted_signals(sensor), strict=True)
    ]
    assert unclipped_bench.field_score() == pytest.approx(np.mean(errors), rel=1e-3)
    assert clipped_bench.field_score() > 1.2 * unclipped_bench.field_score()


def test_periodic_and_discrete_covariates_get_no_seasonal_shift():
    sensor = TableSensor(STABLE_CHANNEL, covariates={"hour": HOURS % 24.0, "fan": 1.0 * (HOURS < 300)})
    assert not compute_covariate_shifts(sensor, "hour").any()
    assert not compute_covariate_shifts(sensor, "fan").any()


def test_positive_inputs_stay_positive():
    humidity = 50 + 45 * (TEMPERATURE - 30)
    for signals in generate_drifted_signals(TableSensor(GAS + humidity, covariates={"RH": humidity})):
        assert signals.stack_inputs().values.min() > 0


def test_training_rows_contribute_to_instability():
    without_training, with_training = (
        TableSensor(STABLE_CHANNEL),
        TableSensor(STABLE_CHANNEL, training=TableSensor(UNSTABLE_CHANNEL)),
    )
    assert compute_log_gains(with_training).mean() == pytest.approx(
        compute_log_gains(without_training).mean() * 30 / np.sqrt(2) / 2, rel=0.06
    )


def test_unscored_rows_do_not_affect_gains():
    scored_rows = HOURS[:400]
    sensor_with_outliers = TableSensor(np.where(HOURS < 400, UNSTABLE_CHANNEL, 50 * UNSTABLE_CHANNEL))
    np.testing.assert_array_equal(
        compute_log_gains(sensor_with_outliers, scored_rows),
        compute_log_gains(TableSensor(UNSTABLE_CHANNEL), scored_rows),
    )


def test_all_rows_of_a_scored_exposure_contribute_to_gains():
    sensor = TableSensor(np.where(HOURS % 8 == 7, STABLE_CHANNEL, UNSTABLE_CHANNEL), per_exposure=True)
    sensor.signals = replace(sensor.signals, starts=HOURS[::8])
    expected = compute_log_gains(TableSensor(sensor.signals.values[:, 0]), HOURS[:400])
    np.testing.assert_array_equal(compute_log_gains(sensor, HOURS[7:400:8]), expected)


@pytest.fixture
def benchmark_code(repo, monkeypatch):
    monkeypatch.syspath_prepend(repo / "benchmarks" / "field_score")
    return runpy.run_path(repo / "benchmarks" / "field_score" / "run.py")


def test_field_score_ranks_real_winter_errors_better_than_clean_error(benchmark_code, shared_data):
    task = next(benchmark_code["load_tasks"](shared_data, "development-1"))
    assert task.training.time.max() < task.early.time.min()
    assert task.early.time.max() + np.timedelta64(30, "D") < task.later.time.min()
    summary = benchmark_code["summarise_errors"](benchmark_code["measure_errors"](task, "development-1", seed=0))
    assert summary["Spearman, score"] > summary["Spearman, clean"] + 0.15
    assert summary["Later ÷ score"] == pytest.approx(1, abs=0.2)
