"""A verdict depends on what the device measured, and not on how its log was written or cut."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pytest_sensorrobust import operators as op

PERTURBATIONS = [
    op.additive_drift(0.1),
    op.additive_drift(0.1, shape="stretch_ramp"),
    op.multiplicative_drift(-0.1, shape="ramp"),
    op.random_walk_drift(0.05),
    op.noise(0.02),
    op.spikes(0.05),
    op.stuck_channel(0.3),
    op.lost_samples(0.3),
    op.slow_response(4),
    op.clipping(0.2),
    op.quantisation(0.05),
    op.time_stretch(0.002),
]
UNITS = pytest.mark.parametrize("units", [(), "AB"], ids=["device", "fleet"])
seeds = st.integers(0, 2**16)
perturbations = st.sampled_from(PERTURBATIONS)
quickly = settings(derandomize=True, max_examples=4, deadline=None, database=None)


def choose_lost_rows(frame, seed):
    """Return a mask with single rows, and a burst of up to two hours. It spares the first and last row."""
    generator = np.random.default_rng(seed)
    is_lost = generator.random(len(frame)) < 0.02
    start = generator.integers(len(frame))
    is_lost[start : start + generator.integers(120)] = True
    return is_lost & (frame.time > frame.time.min()).to_numpy() & (frame.time < frame.time.max()).to_numpy()


@UNITS
@quickly
@given(seed=seeds, perturbation=perturbations)
def test_splitting_a_dated_file_changes_nothing(
    tmp_path_factory, make_log, pipeline, check_options, units, seed, perturbation
):
    frame = make_log(seed, drift=20, units=units).sort_values("time", kind="stable")
    frame = frame[~choose_lost_rows(frame, seed)]
    generator = np.random.default_rng(seed)
    cuts = np.unique([0, *generator.integers(1, len(frame), 5), len(frame) - 1, len(frame)])
    directory = tmp_path_factory.mktemp("logs")
    for name, start, stop in zip(generator.permutation(len(cuts) - 1), cuts, cuts[1:], strict=False):
        frame[start:stop].to_csv(directory / f"{name}.csv", index=False)
    split_bench = pipeline.build_bench(path=directory / "*.csv", unit_id="unit" if units else None)
    expected = pipeline.build_bench(frame).evaluate(perturbation).metrics(**check_options)
    assert_frame_equal(split_bench.evaluate(perturbation).metrics(**check_options), expected)


@pytest.mark.parametrize("source", ["each row", "slow instants", "slow means", "other unit"])
@quickly
@given(seed=seeds, perturbation=perturbations)
def test_deleting_a_row_with_a_known_target_equals_blanking_it(
    make_log, pipeline, check_options, source, seed, perturbation
):
    frame = make_log(seed, drift=20, units="AB" if source == "other unit" else ())
    is_lost = choose_lost_rows(frame, seed)
    options = {}
    if source == "other unit":
        is_lost |= frame.index >= len(frame) - seed % 200  # The unit stops early.
        is_lost &= frame.unit == "B"
    else:
        readings = frame[["time", "y"]][:: 1 if source == "each row" else 10]
        options["reference"] = {"data": readings, "time": "time", "stamp": "start" if "means" in source else "instant"}
        frame = frame.drop(columns="y")
    if source == "slow instants" and "average" in check_options:
        check_options = check_options | {"completeness": 0.1}
    deleted_bench = pipeline.build_bench(frame[~is_lost], **options)
    blank_bench = pipeline.build_bench(frame.assign(x=frame.x.mask(is_lost)), **options)
    expected = blank_bench.evaluate(perturbation).metrics(**check_options)
    assert_frame_equal(deleted_bench.evaluate(perturbation).metrics(**check_options), expected)


@UNITS
@pytest.mark.parametrize("perturbation", PERTURBATIONS, ids=repr)
def test_losing_2_percent_of_the_rows_moves_the_error_as_little_as_sampling(make_log, pipeline, units, perturbation):
    """The yardstick is the spread of the error over seeds, plus what omitting 2 % of the errors would change."""
    frame = make_log(drift=20, units=units)
    errors = {"complete": [], "lossy": []}
    for seed in range(4):
        is_lost = np.random.default_rng(seed).random(len(frame)) < 0.02
        for name, rows in (("complete", frame), ("lossy", frame[~is_lost])):
            result = pipeline.build_bench(rows, seed=seed).evaluate(perturbation)
            errors[name].append(np.abs(result.predictions - result.targets))
    complete_maes, lossy_maes = ([row_errors.mean() for row_errors in errors[name]] for name in errors)
    standard_error = errors["complete"][0].std() / np.sqrt(len(frame))
    assert abs(np.mean(lossy_maes) - np.mean(complete_maes)) < standard_error + 2 * np.std(complete_maes, ddof=1)


@pytest.mark.parametrize("source", ["log", "reference", "fleet"])
@settings(quickly, max_examples=10)
@given(seed=seeds)
def test_losing_2_percent_of_the_rows_fails_no_exact_model_and_passes_no_missed_event(
    make_log, pipeline, passes, source, seed
):
    frame = make_log(noise=0, units="AB" if source == "fleet" else ())
    options = {}
    if source == "reference":
        options["reference"] = {"data": frame[["time", "y"]], "time": "time"}
        frame = frame.drop(columns="y")
    is_lost = np.random.default_rng(seed).random(len(frame)) < 0.02
    limits = {
        "alarm": {"above": 50, "hold": "3min", "grace": "1min"},
        "max_missed_events": 0,
        "max_false_alarms_per_day": 0,
    }
    result = pipeline.build_bench(frame[~is_lost], **options).evaluate()
    result.require(max_mae=0.5, max_time_to_alarm="12min", max_t90="10min", lifetime="1410min", by="4h", **limits)

    hour = 2 * (seed % 12) + 1
    deaf_frame = frame.assign(x=frame.x.mask(frame.time.dt.hour == hour, 0))
    assert not passes(pipeline.build_bench(deaf_frame[~is_lost], **options).evaluate(), **limits)


@UNITS
@settings(quickly, max_examples=8)
@given(seed=seeds, perturbation=perturbations)
def test_rows_after_a_lifetime_change_nothing(make_log, pipeline, units, seed, perturbation):
    frame = make_log(seed, drift=20, units=units)
    frame = frame[~choose_lost_rows(frame, seed) | (frame.time.dt.hour >= 15)]
    is_later = frame.time >= "2026-03-01 16:30"
    frame.loc[is_later, "x"] = np.random.default_rng(seed).normal(500, 300, is_later.sum())
    options = {"lifetime": "16h", "by": "4h", "alarm": {"above": 50, "hold": "3min"}}
    actual, expected = (
        pipeline.build_bench(rows).evaluate(perturbation).metrics(**options) for rows in (frame, frame[~is_later])
    )
    assert_frame_equal(actual, expected)


def test_one_row_after_a_lifetime_does_not_make_it_pass(make_log, pipeline, passes):
    frame = make_log()
    for rows in (frame[:700], pd.concat([frame[:700], frame[-1:]])):
        result = pipeline.build_bench(rows).evaluate()
        assert passes(result, max_mae=5, lifetime="11h", by="4h")
        assert not passes(result, max_mae=5, lifetime="13h", by="4h")
