"""At each concentration the alarm must trigger between a minimum and a maximum time."""

import pytest

pytestmark = pytest.mark.sensorrobust(spec="co.sensor.toml")

ALARM_OPTIONS = {"above": 40, "at": 38, "hold": "30s", "grace": "2h"}
EXPOSURE_DURATIONS = {60: "150min", 150: "1h", 400: "20min"}  # by concentration in ppm
TIME_TO_ALARM_WINDOWS = {60: ("45min", "100min"), 150: ("10min", "30min"), 400: ("3min", "12min")}


@pytest.fixture(params=TIME_TO_ALARM_WINDOWS, ids="{}ppm".format)
def ppm(request):
    return request.param


@pytest.fixture
def profile(ppm):
    """A day with one exposure to `ppm`. The 25 ppm and the hydrogen must not trigger an alarm."""
    return {
        "CO": [("2h", 0), ("3h", 25), ("5h", 0), (EXPOSURE_DURATIONS[ppm], ppm), ("1h", 0)],
        "H2": [("20h", 0), ("3min", 200), ("237min", 0)],
    }


@pytest.fixture
def limits(ppm):
    min_time, max_time = TIME_TO_ALARM_WINDOWS[ppm]
    return {"min_time_to_alarm": min_time, "max_time_to_alarm": max_time, "max_false_alarms_per_day": 0.1}


def test_alarm_meets_limits_under_gain_drift(sensor_bench, multiplicative_drift, profile, limits):
    sensor_bench.sweep(multiplicative_drift, -0.1, 0.1, profile=profile).require(alarm=ALARM_OPTIONS, **limits)


def test_alarm_meets_limits_under_slow_response(sensor_bench, slow_response, profile, limits):
    sensor_bench.sweep(slow_response, 0, 18, profile=profile).require(alarm=ALARM_OPTIONS, **limits)


def test_alarm_tolerates_20_percent_site_blocking(sensor_bench, site_blocking, profile, limits):
    _, max_tolerated_level = sensor_bench.tolerance(site_blocking, 0, 1, profile=profile, alarm=ALARM_OPTIONS, **limits)
    assert max_tolerated_level >= 0.2
