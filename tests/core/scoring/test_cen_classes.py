"""The expanded uncertainty, the standard deviation between units, and the presets of CEN/TS 17660-1."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust._bench.requirement_parser import parse_keywords
from pytest_sensorrobust._scoring.presets import build_preset_limits, get_preset
from pytest_sensorrobust.plugin_api import Truth

CAMPAIGN_HOURS = 960
MICROGRAMS_PER_PPB = 1.9125


@pytest.fixture
def line_result(make_bench):
    """The line is 2 + 1.1 × target, so the bias at 20 is 4. The residuals are ±3, so RSS ÷ (n − 2) is 18."""
    return make_bench(values=[5, 10, 21, 38], targets=[0, 10, 20, 30]).evaluate()


@pytest.fixture
def make_campaign(make_bench):
    """A factory for the result on hourly rows, with predictions of `gain` × target + `offset` + 2 × (+, −, −, +)."""

    def evaluate_campaign(gain=1, offset=0, hour_count=CAMPAIGN_HOURS, missing_count=0, target_unit="ug/m3"):
        targets = np.resize([0.0, 10, 20, 30], hour_count)
        values = gain * targets + offset + np.resize([2, -2, -2, 2], hour_count)
        values[4 : 4 + missing_count] = np.nan
        time = np.datetime64("2024-01-01T00", "us") + np.arange(hour_count) * np.timedelta64(1, "h")
        return make_bench(values=values, targets=targets, time=time, target_unit=target_unit).evaluate()

    return evaluate_campaign


@pytest.mark.parametrize(("reference_sd", "expected"), [(0, 10 * 34**0.5), (3, 50)])
def test_expanded_uncertainty_matches_closed_form(line_result, reference_sd, expected):
    uncertainty = {"at": 20, "reference_sd": reference_sd}
    assert line_result.metrics(uncertainty=uncertainty)["expanded_uncertainty"][0] == pytest.approx(expected)
    line_result.require(max_expanded_uncertainty=expected + 0.01, uncertainty=uncertainty)
    with pytest.raises(GateFailure, match=r"the bias at 20 is 4, and the residual standard deviation is 4\.243"):
        line_result.require(max_expanded_uncertainty=expected - 0.01, uncertainty=uncertainty)


@pytest.mark.parametrize(
    "reference_sd", [5.8, 100]
)  # The formula gives 6 % for the first, and no value for the second.
def test_reference_sd_above_the_residuals_fails(line_result, reference_sd):
    with pytest.raises(GateFailure, match=r"reference_sd = [\d.]+ exceeds the residual standard deviation, 4\.243"):
        line_result.require(max_expanded_uncertainty=1000, uncertainty={"at": 20, "reference_sd": reference_sd})


@pytest.mark.parametrize(("values", "targets"), [([1, 2], [1, 3]), ([1, 2, 3], [2, 2, 2])])
def test_expanded_uncertainty_without_a_line_fails(make_bench, values, targets):
    result = make_bench(values=values, targets=targets).evaluate()
    with pytest.raises(GateFailure, match="at least 3 rows, and a target that is not constant"):
        result.require(max_expanded_uncertainty=1000, uncertainty={"at": 20})


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"max_expanded_uncertainty": 25}, "needs the key `uncertainty`"),
        ({"max_expanded_uncertainty": 25, "uncertainty": {}}, "missing required field `at`"),
        ({"max_expanded_uncertainty": 25, "uncertainty": {"at": 0}}, "uncertainty.at must be"),
        ({"max_expanded_uncertainty": 25, "uncertainty": {"at": 1, "reference_sd": -1}}, "at least 0, got -1"),
        ({"max_mae": 25, "uncertainty": {"at": 1}}, "No limit uses `uncertainty`"),
        ({"preset": "epa-no2", "uncertainty": {"at": 1}}, "No limit uses `uncertainty`"),
        ({"preset": "cen-no2-class1", "uncertainty": {"at": 40}}, "fixes uncertainty.at to 200 ug/m3, got at = 40"),
        ({"preset": "cen-no2-class1", "uncertainty": {"reference_sd": np.nan}}, "at least 0, got nan"),
        ({"preset": "cen-no2-class1", "uncertainty": 3}, "must be a table"),
        ({"preset": "cen-no2-class4"}, "Unknown preset"),
    ],
)
def test_invalid_uncertainty_is_rejected(line_result, keywords, expected_message):
    with pytest.raises(SensorRobustError, match=re.escape(expected_message)):
        line_result.require(**keywords)


def test_between_unit_sd_has_one_degree_of_freedom_less_at_each_time(make_bench):
    unit_starts = {"a": 0, "b": 2, "c": 4}
    result = make_bench(values=[1, 10, 2, 10, 3, 16], units=unit_starts, starts=(0, 2, 4)).evaluate()
    assert result.between_unit_sd == pytest.approx(6.5**0.5)  # (2 + 24) ÷ (2 × 2)
    with pytest.raises(GateFailure, match=r"between_unit_sd is 2\.55"):
        result.require(max_between_unit_sd=2.5, min_yield=0.5)


@pytest.mark.parametrize(
    ("name", "target_unit", "uncertainty", "slopes", "intercept", "between_unit_sd", "limit_value"),
    [
        ("cen-no2-class1", "µg/m³", 25, (0.78, 1.29), 9.8, 7.6, 200),
        ("cen-no2-class2", "ppb", 75, (0.6, 1.67), 9.9346, 7.8431, 104.575),
        ("cen-no2-class3", "ug/m3", 200, (0.43, 2.33), 33, 31, 200),
        ("cen-o3-class1", "ppb", 30, (0.78, 1.29), 4.9115, 4.0094, 60.141),
        ("cen-o3-class2", "ug/m3", 75, (0.6, 1.67), 19, 12, 120),
        ("cen-o3-class3", "ug/m3", 200, (0.43, 2.33), 33, 24, 120),
        ("cen-co-class1", "mg/m3", 25, (0.78, 1.29), 0.18, 0.058, 10),
        ("cen-co-class2", "ppm", 75, (0.6, 1.67), 0.2147, 0.099622, 8.5881),
        ("cen-co-class3", "ug/m3", 200, (0.43, 2.33), 400, 232, 10_000),
    ],
)
def test_preset_is_converted_at_20_degrees(
    name, target_unit, uncertainty, slopes, intercept, between_unit_sd, limit_value
):
    truth = Truth(names=("gas",), target_unit=target_unit)
    expected = {
        "max_expanded_uncertainty": uncertainty,
        "min_slope": slopes[0],
        "max_slope": slopes[1],
        "min_intercept": -intercept,
        "max_intercept": intercept,
        "max_between_unit_sd": between_unit_sd,
    }
    assert build_preset_limits(name, truth) == pytest.approx(expected, rel=1e-4)
    ((_, options),) = parse_keywords({"preset": name}).scoring.metric_options
    assert options.build_options(truth).at == pytest.approx(limit_value, rel=1e-4)
    assert get_preset(name).min_hours == (864 if name.endswith("1") else 480)


def test_class_depends_on_the_uncertainty_at_the_limit_value(make_campaign):
    result = make_campaign(gain=1.2)  # The bias at 200 is 40.
    result.require(preset="cen-no2-class2")
    with pytest.raises(GateFailure, match=r"max_expanded_uncertainty = 25 .* is 40\.05") as failure:
        result.require(preset="cen-no2-class1")
    assert re.search(r"17660-1 \(cen-no2-class1\), not covered: precision .* not a certification", str(failure.value))
    with pytest.raises(GateFailure, match=r"max_expanded_uncertainty = 30 .* is 40 "):
        result.require(preset="cen-no2-class2", max_expanded_uncertainty=30, uncertainty={"reference_sd": 2})


def test_intercept_limit_follows_the_target_unit(make_campaign):
    make_campaign(offset=6).require(preset="cen-no2-class1")
    with pytest.raises(GateFailure, match=r"max_intercept = 5\.124"):
        make_campaign(offset=6, target_unit="ppb").require(preset="cen-no2-class1")


@pytest.mark.parametrize(("class_number", "max_missing_count"), [(1, 96), (2, 480), (3, 480)])
def test_data_capture_depends_on_the_class(make_campaign, class_number, max_missing_count):
    preset = f"cen-no2-class{class_number}"
    make_campaign(missing_count=max_missing_count).require(preset=preset)
    with pytest.raises(GateFailure, match="min_coverage"):
        make_campaign(missing_count=max_missing_count + 1).require(preset=preset)


def test_campaign_lasts_40_days_unless_min_rows_replaces_that(make_campaign):
    result = make_campaign(hour_count=39 * 24)
    with pytest.raises(GateFailure, match=r"campaign_days is 39 .*a campaign of 40 days"):
        result.require(preset="cen-no2-class2")
    result.require(preset="cen-no2-class2", min_rows=900)


@pytest.fixture(scope="module")
def empa_predictions(shared_data, tmp_path_factory):
    """The path of a file with the predictions of each unit's own model, in ppb."""
    inputs = ["no_a", "no_b", "no2_a", "no2_b", "T", "RH"]
    frame = pd.read_csv(shared_data / "empa-haerkingen" / "units.csv").query("malfunction == 0")
    tables = []
    for _, rows in frame.dropna(subset=[*inputs, "ref_no2"]).groupby("unit"):
        training, scored = rows.query("time < '2020-01-09'"), rows.query("time >= '2020-01-09'")
        model = make_pipeline(StandardScaler(), Ridge(alpha=1)).fit(training[inputs], training["ref_no2"])
        tables.append(scored[["time", "unit", "ref_no2"]].assign(prediction=model.predict(scored[inputs])))
    path = tmp_path_factory.mktemp("empa") / "predictions.csv"
    pd.concat(tables).to_csv(path, index=False)
    return path


def test_empa_units_match_the_reference_table(empa_predictions):
    columns = {"channels": ["prediction"], "target": "ref_no2", "time": "time", "unit_id": "unit"}
    sensor = load_sensor("recording", path=empa_predictions, target_unit="ppb", **columns)
    result = Bench(load_model(lambda inputs: inputs[:, 0]), sensor).evaluate()
    keywords = {"uncertainty": {"reference_sd": 1.2 / MICROGRAMS_PER_PPB}}
    table = result.metrics(preset="cen-no2-class1", **keywords).set_index("unit").loc[["AC9", "AC10", "AC11", "AC12"]]
    assert table["rows"].tolist() == [1655, 1635, 1764, 1840]
    assert table["mae"].tolist() == pytest.approx([6.1255, 5.6116, 6.6348, 6.0839], abs=5e-5)
    assert table["slope"].tolist() == pytest.approx([0.7710, 0.8033, 0.6208, 0.7900], abs=5e-5)
    intercepts = table["intercept"] * MICROGRAMS_PER_PPB
    assert intercepts.tolist() == pytest.approx([15.187, 12.196, 19.233, 13.480], abs=5e-4)
    assert table["expanded_uncertainty"].tolist() == pytest.approx([32.45, 29.70, 57.86, 30.97], abs=5e-3)
    assert result.between_unit_sd * MICROGRAMS_PER_PPB == pytest.approx(5.2482, abs=5e-5)

    result.require(preset="cen-no2-class3", **keywords)
    with pytest.raises(GateFailure, match=r"(?s)max_intercept.*failed: AC11\n"):  # 19.233 is above 19.
        result.require(preset="cen-no2-class2", **keywords)
    with pytest.raises(GateFailure, match="0 of 4 units pass"):
        result.require(preset="cen-no2-class1", **keywords)


def test_time_that_the_log_lacks_lowers_the_data_capture():
    hours = np.r_[0:500, 700:1200]
    frame = pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"), "NO2": hours % 50})
    options = {"channels": ["s"], "target": "NO2", "time": "time", "target_unit": "ppb"}
    result = Bench(
        lambda rows: rows[:, 0], load_sensor("recording", data=frame.assign(s=frame.NO2), **options)
    ).evaluate()
    result.require(preset="cen-no2-class2")
    with pytest.raises(GateFailure, match=r"data_capture is 0\.8333"):
        result.require(preset="cen-no2-class1")
