from itertools import pairwise

import numpy as np
import pytest

from pytest_sensorrobust.operators import time_stretch
from pytest_sensorrobust.plugin_api import Channel, Timeline

NAN = np.nan


def apply_time_stretch(level, values, time=None, starts=(0,)):
    values, starts = np.array(values, float), np.array(starts)
    if time is not None:
        time = np.array(time)
    timeline = Timeline(size=len(values), time=time, starts=starts)
    channel = Channel(name="a", values=values, training_span=1.0, starts=starts, timeline=timeline)
    return time_stretch.apply(channel, level, None)


@pytest.mark.parametrize(
    ("level", "values", "timeline_options", "expected"),
    [
        (0.5, [0, 10, 20, 30, 40], {}, [0, 15, 30, 40, 40]),
        (-0.5, [0, 10, 20, 30, 40], {}, [0, 5, 10, 15, 20]),
        (-1, [1, 2, 3], {}, [1, 1, 1]),
        (1, [0, 10, 40, 50], {"time": [100.0, 101, 104, 105]}, [0, 20, 50, 50]),
        (1, [0, 10, 40, 50], {"time": np.array([100, 101, 104, 105], "M8[h]")}, [0, 20, 50, 50]),
        (0.5, [0, 2, 4, 100, 102, 104], {"starts": [0, 3], "time": [0.0, 1, 2, 0, 1, 2]}, [0, 3, 4, 100, 103, 104]),
        (1, [0, 1, NAN, 3, NAN, 50], {"starts": [0, 5]}, [0, 2, NAN, 3, NAN, 50]),
        (-0.5, [7, NAN, NAN, 2, 3, 4, 5], {"starts": [0, 1]}, [7, NAN, NAN, 2, 2, 2, 2.5]),
        (0.5, [NAN, NAN], {}, [NAN, NAN]),
        (0, [1, 2, 3], {"time": [0.0, 0, 1]}, [1, 2, 3]),
    ],
)
def test_time_stretch_matches_literal_results(level, values, timeline_options, expected):
    np.testing.assert_allclose(apply_time_stretch(level, values, **timeline_options), expected)


@pytest.mark.parametrize("level", [-0.3, 0.01, 2])
def test_time_stretch_matches_interpolation_of_each_segment(level):
    generator = np.random.default_rng(0)
    values = generator.normal(size=200)
    timestamps = generator.uniform(0.1, 3, 200).cumsum()
    starts = [0, 1, 40, 43, 120]
    values[generator.choice(np.arange(44, 200), 30)] = NAN
    expected = values.copy()
    for start, stop in pairwise([*starts, 200]):
        rows = start + np.flatnonzero(~np.isnan(values[start:stop]))
        elapsed = timestamps[rows] - timestamps[start]
        expected[rows] = np.interp(elapsed * (1 + level), elapsed, values[rows])
    np.testing.assert_allclose(apply_time_stretch(level, values, timestamps, starts), expected, atol=1e-9)


def test_time_stretch_does_not_change_the_targets(make_bench):
    result = make_bench().evaluate(time_stretch(-0.2))
    assert result.targets.tolist() == list(range(11))
    assert result.bias == pytest.approx(-1)
