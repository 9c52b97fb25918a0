from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import Bench


def build_undated_files(row_count=300):
    """Return three undated files of two channels, a temperature and two gases, each file at a different level."""
    random = np.random.default_rng(0)
    files = []
    for level in (1, 2, 4):
        gas, temperature = level * random.uniform(1, 2, (row_count, 2)), random.normal(level, 1, row_count)
        files.append(
            np.column_stack(
                [gas + 0.3 * temperature[:, None] + random.normal(0, 0.1, (row_count, 2)), temperature, gas]
            )
        )
    return files


def compute_field_scores(array_sensor, files, channels=(0, 1)):
    table, starts = np.vstack(files), np.arange(len(files)) * len(files[0])
    time = np.tile(np.arange(len(files[0])) * 60.0, len(files))
    options = {"covariates": {"T": table[:, 2]}, "starts": starts, "file_starts": starts, "time": time}
    sensor = array_sensor(table[:, channels], table[:, 3:], **options)
    sensor.signals = replace(sensor.signals, channels=tuple("ab"[index] for index in channels))
    return dict(Bench(lambda inputs: inputs[:, channels] - 0.3 * inputs[:, 2:], sensor).field_score())


def test_field_score_is_invariant_to_file_and_column_order(array_sensor):
    files = build_undated_files()
    expected = pytest.approx(compute_field_scores(array_sensor, files), rel=1e-9)
    assert compute_field_scores(array_sensor, [files[2], files[0], files[1]]) == expected
    assert compute_field_scores(array_sensor, files, channels=(1, 0)) == expected


def test_sparse_target_does_not_change_the_field_score_of_another_target(array_sensor):
    files = build_undated_files()
    complete_scores = compute_field_scores(array_sensor, files)
    for table in files:
        table[20:, 4] = np.nan
    sparse_scores = compute_field_scores(array_sensor, files)
    assert sparse_scores["CO"] == pytest.approx(complete_scores["CO"], rel=0.15)
    assert np.isfinite(sparse_scores["NO2"])
