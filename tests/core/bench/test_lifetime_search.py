from datetime import timedelta

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure
from pytest_sensorrobust._bench import lifetime_search
from pytest_sensorrobust.operators import additive_drift


@pytest.fixture
def make_hourly_bench(make_bench):
    def make(day_count, error_per_day=0, is_missing=lambda hours: hours < 0):
        hours = np.arange(24.0 * day_count)
        targets = hours % 24
        values = np.where(is_missing(hours), np.nan, targets + error_per_day * hours / 24)
        return make_bench(values=values, targets=targets, time=hours * 3600, span=[1])

    return make


@pytest.fixture
def run_counts(monkeypatch):
    counts = []
    run_points = lifetime_search.run_points
    monkeypatch.setattr(lifetime_search, "run_points", lambda *arguments: counts.append(1) or run_points(*arguments))
    return counts


def test_lifetime_may_end_before_the_first_colocation(make_hourly_bench):
    """The MAE of the 30-day periods is 0.3, 0.9 and 1.5."""
    bench = make_hourly_bench(120, error_per_day=0.02)
    keys = {"max_mae": 1, "recalibrate": {"every": "90d", "using": "7d"}}
    assert bench.lifetime(**keys) == timedelta(days=60)
    bench.evaluate().require(lifetime="60d", **keys)
    with pytest.raises(GateFailure, match="60d to 90d"):
        bench.evaluate().require(lifetime="90d", **keys)


def test_low_coverage_rules_out_all_periods_in_one_pass(make_hourly_bench, run_counts):
    bench = make_hourly_bench(200, is_missing=lambda hours: hours % 3 == 2)
    assert bench.lifetime(by="1d", max_mae=1) == timedelta(0)
    assert len(run_counts) == 3


def test_longest_covered_lifetime_is_found_between_poorly_covered_periods(make_hourly_bench):
    """Half the rows are missing before day 10 and from day 21 on, so only lives of 20 to 22 days reach 0.75."""
    bench = make_hourly_bench(100, is_missing=lambda hours: (hours % 2 == 1) & ((hours < 240) | (hours >= 21 * 24)))
    assert bench.lifetime(by="1d", max_mae=1) == timedelta(days=22)


def test_ramp_that_fails_only_at_its_end_takes_few_runs(make_hourly_bench, run_counts):
    bench = make_hourly_bench(200)
    assert bench.lifetime(additive_drift(1, shape="ramp"), by="1d", max_peak_error=0.999) == timedelta(0)
    assert len(run_counts) < 15


def test_bisection_finds_the_longest_lifetime_under_a_ramp(make_hourly_bench):
    """Over n days, the ramp's mean in the last one is 1 − 11.5 ÷ (24·n − 1), which is at most 0.95 up to n = 9."""
    bench = make_hourly_bench(200)
    assert bench.lifetime(additive_drift(1, shape="ramp"), by="1d", max_mae=0.95) == timedelta(days=9)


def test_interval_whose_first_colocation_follows_the_lifetime_is_not_selected(make_hourly_bench):
    result = make_hourly_bench(120, error_per_day=0.01).evaluate()
    interval = result.require(lifetime="30d", max_mae=1, recalibrate={"every": ["10d", "80d"], "using": "1d"})
    assert interval == timedelta(days=10)


def test_unusable_colocation_ends_the_lifetime_and_spares_earlier_periods(make_hourly_bench):
    bench = make_hourly_bench(100, is_missing=lambda hours: hours // 24 == 45)
    keys = {"by": "10d", "max_mae": 1, "recalibrate": {"every": "45d", "using": "1d"}}
    assert bench.lifetime(**keys) == timedelta(days=40)
    with pytest.raises(GateFailure, match="age 40d to 50d: the co-location at an age of 45d has 0 rows"):
        bench.evaluate().require(lifetime="50d", **keys)
