from dataclasses import replace

import numpy as np
import pytest

ROWS_PER_UNIT = 400
START_TIME, HOUR = np.datetime64("2024-01-01T00:00", "s"), np.timedelta64(1, "h")


@pytest.fixture(scope="session")
def make_fleet(array_sensor):
    """Build units that read offset + gain × (gas, 10 − gas) + slope × T hourly. The first half is training data."""

    def build_fleet(
        coefficients,
        *,
        collocated=True,
        has_target=True,
        noise_std=0.0,
        trained_units=(),
        seed=0,
        gas_ranges=None,
        **truth_options,
    ):
        unit_data = []
        for name, (offset, gain, slope) in coefficients.items():
            unit_random = np.random.default_rng(list(name.strip("_").encode()))
            site_random = unit_random
            if collocated:
                site_random = np.random.default_rng(0)
            gas = site_random.uniform(*(gas_ranges or {}).get(name, (0, 10)), ROWS_PER_UNIT)
            temperature = site_random.uniform(-5, 5, ROWS_PER_UNIT)
            if collocated:
                gas, temperature = np.tile(gas[:200], 2), np.tile(temperature[:200], 2)
            values = np.add(offset, np.multiply(gain, np.column_stack([gas, 10 - gas])))
            noise = noise_std * unit_random.standard_normal((ROWS_PER_UNIT, 2))
            values += np.multiply(slope, temperature[:, None]) + noise
            unit_data.append((values, gas, temperature))
        values, gas, temperature = map(np.concatenate, zip(*unit_data, strict=True))
        starts = np.arange(len(coefficients)) * ROWS_PER_UNIT
        hours = np.tile(np.arange(ROWS_PER_UNIT), len(coefficients))
        truth_options = {
            "time": START_TIME + hours * HOUR,
            "units": dict(zip(coefficients, starts.tolist(), strict=True)),
            "file_starts": starts,
            "is_training": hours < ROWS_PER_UNIT // 2,
            "trained_until": START_TIME + ROWS_PER_UNIT // 2 * HOUR,
            "trained_units": trained_units,
        } | truth_options
        sensor = array_sensor(
            values,
            gas if has_target else None,
            starts=starts,
            covariates={"T": temperature},
            span=[10, 10],
            **truth_options,
        )
        return sensor.with_seed(seed)

    return build_fleet


@pytest.fixture(scope="session")
def join_units(array_sensor):
    """Concatenate the rows of simulated units into one fleet recording."""

    def concatenate_units(units, *, has_target=True, **truth_options):
        unit_data = [unit.read({}) for unit in units]
        starts = np.cumsum([0, *(len(signals.values) for signals in unit_data[:-1])])
        sensor = array_sensor(np.vstack([signals.values for signals in unit_data]), None)
        segment_starts = np.concatenate(
            [signals.starts + start for signals, start in zip(unit_data, starts, strict=True)]
        )
        sensor.signals = replace(sensor.signals, channels=unit_data[0].channels, starts=segment_starts)
        sensor.features = units[0].features
        sensor.truth = replace(
            units[0].truth,
            targets=np.vstack([unit.truth.targets for unit in units]) if has_target else None,
            file_starts=starts,
            units={f"u{index}": int(start) for index, start in enumerate(starts)},
            columns={},
            **{"time": np.concatenate([unit.truth.time for unit in units])} | truth_options,
        )
        return sensor

    return concatenate_units
