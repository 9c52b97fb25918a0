import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Profile, SensorRobustError
from pytest_sensorrobust._types.profile import compute_profile_id

DAY = Profile({"CO": [("2min", 5), (240, 0, 8)], "T": [(timedelta(minutes=3), -4, -1)]})


def test_sample_holds_ramps_and_keeps_last_value():
    columns = DAY.sample(60, {"CO": 0, "T": 20, "H2": 7}, covariates=["T"])
    assert columns["CO"].tolist() == [5, 5, 0, 2, 4, 6]
    assert columns["T"].tolist() == pytest.approx([-4, -3, -2, -1, -1, -1])
    assert columns["H2"].tolist() == [7] * 6


def test_repr_and_pickle_rebuild_equal_profile():
    profile = DAY + Profile({"CO": [(0.125, 0.1 + 0.2), ("3d", 1e20)]})
    assert eval(repr(profile)) == profile == pickle.loads(pickle.dumps(profile))
    assert repr(DAY) == "Profile({'CO': [('2min', 5), ('4min', 0, 8)], 'T': [('3min', -4, -1)]})"


def test_equal_profiles_share_hash_and_pinned_id():
    reordered = Profile({"T": [[180, -4.0, -1]], "CO": [[120, 5, 5], ["4min", 0, 8]]})
    assert (reordered, hash(reordered)) == (DAY, hash(DAY))
    assert compute_profile_id(reordered) == compute_profile_id(DAY) == "e1195db36daa"


def test_profile_is_immutable():
    phases = {"CO": [["1h", 1]]}
    profile = Profile(phases)
    phases["CO"][0][1] = 2
    assert profile == Profile({"CO": [["1h", 1]]})
    with pytest.raises(AttributeError, match="immutable"):
        profile.duration = 1


def test_sum_starts_second_profile_after_longest_quantity():
    total = DAY + Profile({"T": [("1min", 30)]})
    columns = total.sample(60, {"CO": 0, "T": 0}, covariates=["T"])
    assert (columns["T"][-3:].tolist(), columns["CO"][-1], total.duration) == ([-1, -1, 30], 8, 420)


def test_sum_rejects_quantity_that_first_profile_lacks():
    with pytest.raises(SensorRobustError, match="has no value for H2"):
        _ = DAY + Profile({"H2": [("1min", 80)]})


@pytest.mark.parametrize("offset", [5, 15, 25, 3.3])
def test_phase_of_one_step_gets_one_row(offset):
    values = Profile({"CO": [(10 + offset, 0), (10, 1), (40, 0)]}).sample(10, {"CO": 0})["CO"]
    assert values.sum() == 1


@pytest.mark.parametrize(
    ("phases", "message"),
    [
        ({}, "table of phases by quantity"),
        ([[60, 1]], "table of phases by quantity"),
        ({"CO": 5}, "list of 1 to"),
        ({"CO": []}, "list of 1 to"),
        ({"CO": ["1h", 5]}, r"must be \[duration, value\]"),
        ({"CO": [[0, 5]]}, "must be a period"),
        ({"CO": [["1h", float("nan")]]}, "finite number"),
    ],
)
def test_constructor_rejects_malformed_phases(phases, message):
    with pytest.raises(SensorRobustError, match=message):
        Profile(phases)


@pytest.mark.parametrize(
    ("phases", "message"),
    [
        ({"C0": [["1h", 1]]}, "Unknown quantity 'C0' in the profile"),
        ({"CO": [["1h", 1, -2]]}, "at least 0, got CO = -2"),
        ({"CO": [["36500d", 1]]}, "1 to 2,000,000 rows, got 52,560,000"),
        ({"CO": [["1h", 0], ["5s", 90], ["1h", 0]]}, r"\['5s', 90\] of CO has no row"),
        ({"CO": [["1h", 0], ["5s", 0, 90], ["1h", 0]]}, r"\['5s', 0, 90\] of CO has no row"),
    ],
)
def test_sample_rejects_profile_that_sensor_cannot_simulate(phases, message):
    with pytest.raises(SensorRobustError, match=message):
        Profile(phases).sample(60, {"CO": 0})


@pytest.mark.parametrize(
    "times",
    [
        [100, 110, 120, 140],
        pd.to_timedelta([0, 10, 20, 40], "s"),
        pd.Timestamp("2026-03-29 00:59:50", tz="UTC").tz_convert("CET") + pd.to_timedelta([0, 10, 20, 40], "s"),
    ],
)
def test_from_frame_interpolates_over_blank_cells_and_gaps(times):
    frame = pd.DataFrame({"t": times, "CO": [2, np.nan, 6, 0]})
    for table in (frame, frame.set_index("t")):
        assert Profile.from_frame(table, time="t").sample(10, {"CO": 0})["CO"].tolist() == [2, 4, 6, 3, 0, 0]


def test_from_frame_is_resampled_by_slower_sensor():
    frame = pd.DataFrame({"time": np.arange(300), "CO": np.arange(300) ** 2})
    assert Profile.from_frame(frame).sample(100, {"CO": 0})["CO"].tolist() == [0, 10_000, 40_000]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Time": [0, 1], "CO": [1, 2]}, "Did you mean 'Time'"),
        ({"time": [0, 0], "CO": [1, 2]}, "strictly ascending"),
        ({"time": ["a", "b"], "CO": [1, 2]}, "dates, timedeltas or seconds"),
        ({"time": [0, 1], "CO": ["a", "b"]}, "'CO' must hold numbers"),
        ({"time": [0], "CO": [1]}, "needs 2 rows"),
    ],
)
def test_from_frame_rejects_bad_table(columns, message):
    with pytest.raises(SensorRobustError, match=message):
        Profile.from_frame(pd.DataFrame(columns))
