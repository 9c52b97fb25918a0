"""Units of measure, rounding, counts and axes."""

import html
import re

import msgspec
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from pytest_sensorrobust import GateFailure, operators
from pytest_sensorrobust._reports.axis_labels import format_level_label
from pytest_sensorrobust._reports.chart_helpers import label_constant_axes
from pytest_sensorrobust._reports.model_charts import plot_trace
from pytest_sensorrobust._types.value_formatting import format_limit, format_value
from pytest_sensorrobust._types.verdict import LimitSummary, Point, Trace, Verdict
from pytest_sensorrobust._verdict.figures import _build_histogram

SENSOR_TABLE = """
[sensor]
kind = "datasheet"
step = "1min"
target = "CO"
target_unit = '{}'
profile = {{ CO = [["1h", 10], ["10min", 110]] }}
channel.reading = {{ sensitivity = {{ CO = 1 }} }}
"""
DRIFT_CHECK = "perturb.additive_drift = [0, 0.1]\nrequire = { max_mae = 4 }"


def list_texts(svg):
    return [html.unescape(text) for text in re.findall(r">([^<]*)</text>", svg)]


def test_every_report_prints_the_target_unit(run_report):
    result = run_report(DRIFT_CHECK, sensor=SENSOR_TABLE.format("ppm"))
    result.stdout.fnmatch_lines(
        [
            "* breaks max_mae = 4 ppm at additive_drift(0.1): mae is 10 ppm (margin -6 ppm)",
            "mae 10 ppm against a constant's * ppm at *",
            "* FAIL * mae * 10 ppm * <= 4 ppm * -6 ppm *",
        ]
    )
    assert "| 10 ppm | ≤ 4 ppm | -6 ppm |" in result.markdown
    assert all(f">{text}</td>" in result.html for text in ("10 ppm", "≤ 4 ppm", "-6 ppm"))
    texts = list_texts(result.charts["mae over the level"])
    assert {"mae (ppm)", "limit 4 ppm", "additive_drift (fraction of span)"} <= set(texts)
    assert {"CO (ppm)", "prediction (ppm)"} <= set(
        list_texts(result.charts["Prediction against truth at the worst point"])
    )


def test_each_kind_of_quantity_has_its_unit(run_report):
    limits = "max_mae_ratio = 9, max_peak_deviation = 99, max_bias_drop = 99, min_bias_drop = -99, "
    limits += "max_mape = 999, min_r2 = -9, max_t90 = 600"
    result = run_report(
        f"perturb.additive_drift = [0, 0.01]\nrequire = {{ {limits} }}\n"
        "[check.d]\nrequire = { max_field_score = 99 }",
        sensor=SENSOR_TABLE.format("ppm"),
    )
    checks = result.report["checks"]
    assert {limit["metric"]: limit["unit_of_measure"] for check in checks for limit in check["limits"]} == {
        "mae_ratio": None,
        "peak_deviation": "ppm",
        "bias_drop": "ppm",
        "mape": "%",
        "r2": None,
        "t90": "s",
        "field_score": "ppm",
    }
    assert checks[0]["units_of_measure"]["rmse"] == "ppm"


def test_sensor_without_target_unit_gets_none(run_report):
    result = run_report(DRIFT_CHECK)
    assert result.report["checks"][0]["units_of_measure"] == {"mape": "%", "t90": "s"}
    assert "| 10 | ≤ 4 | -6 |" in result.markdown


def test_target_unit_stays_text(run_report):
    unit = r"<b>|$\x{$*a*@all"
    result = run_report("perturb.noise = [0, 0.1]\nrequire = { max_mae = 1 }", sensor=SENSOR_TABLE.format(unit))
    assert "<b>|" not in result.html
    assert f"mae ({unit})" in list_texts(result.charts["mae over the level"])
    tokens = [child for token in MarkdownIt().enable("table").parse(result.markdown) for child in token.children or []]
    assert {token.type for token in tokens if "@all" in token.content} == {"code_inline"}


@pytest.mark.parametrize(
    ("value", "bound", "expected"),
    [
        (1.23456, 3.973856209, "1.235 <= 3.974"),
        (3.9739, 3.973856209, "3.9739 <= 3.97386"),
        (3.9738, 3.973856209, "3.9738 <= 3.9739"),
        (3.973856209, 3.973856209, "3.974 <= 3.974"),
        (1.0, 0.123456, "1 <= 0.123456"),
        (8.00001, 8.0, "8.00001 <= 8"),
    ],
)
def test_rounded_value_and_bound_compare_as_the_exact_ones(value, bound, expected):
    limit = LimitSummary("max_mae", "mae", bound, value <= bound, value, bound - value, 0, "clean")
    assert f"{format_value(limit)} {format_limit(limit)}" == expected


def test_one_point_is_not_counted_for_each_unit_and_group(run_fleet_check):
    result = run_fleet_check('by = "day"\nrequire = { max_mae = 3 }')
    assert result.check["message"].splitlines()[1] == "2 of 4 groups fail on at least one unit"
    assert "1 point tried" in result.html


def test_failure_counts_the_points_of_the_table(run_fleet_check):
    result = run_fleet_check("perturb.additive_drift = { levels = [0, 0.01, 1] }\nrequire = { max_mae = 4 }")
    assert (result.check["tried"], len(result.check["points"])) == (3, 9)
    assert "\n1 of 3 points fail on at least one unit\n" in result.check["message"]


def test_failure_counts_gases(make_bench):
    bench = make_bench(lambda inputs: inputs, [[1, 1], [2, 2]], [[1, 5], [2, 6]])
    with pytest.raises(GateFailure, match="\n1 of 2 gases fail\n"):
        bench.evaluate().require(max_mae=1)


def test_single_point_has_one_named_tick(run_report):
    result = run_report("require = { max_disagreement = 1 }", model_keys='original = "firmware:subtract_first_reading"')
    (svg,) = (svg for caption, svg in result.charts.items() if "and the original" in caption)
    assert list_texts(svg)[:3] == ["clean", "point", "0"]


def test_constant_axes_have_one_tick():
    ax = Figure().subplots()
    ax.plot([0.1], [0.0])
    ax.axhline(0)
    label_constant_axes(ax)
    assert (list(ax.get_xticks()), list(ax.get_yticks())) == ([0.1], [0])


def test_every_builtin_operator_has_a_level_unit():
    assert [name for name in operators.__all__ if "(" not in format_level_label([], name)] == []
    point = Point({"noise": 0.1}, None, {}, None, options={"noise": {"relative": True}})
    assert format_level_label([Verdict(name="c", points=[point])], "noise") == "noise (fraction of reading)"


def test_histogram_ignores_missing_predictions_and_holds_a_constant():
    assert _build_histogram(np.array([5, np.nan, 5]), np.full(3, 5.0), "CO").counts == [[2]]
    assert _build_histogram(np.full(3, np.nan), np.arange(3.0), "CO") is None


@pytest.mark.parametrize("values", [[1.0, "", 1.0], ["a", "", "b"]])
def test_trace_breaks_at_missing_prediction(values):
    trace = msgspec.json.decode(msgspec.json.encode(Trace("", [0, 1, 2], [values[0]] * 3, values, {})), type=Trace)
    ax = Figure().subplots()
    plot_trace(trace, None, ax)
    assert np.isnan(ax.lines[1].get_ydata()).tolist() == [False, True, False]
