"""The charts of units, lifetime, recalibration and the original and reference models in the HTML report."""

import base64
import re

import pytest


def extract_chart_svg(html, caption):
    return base64.b64decode(re.search(f'alt="{caption}[^"]*" src="[^,]*,([^"]*)"', html)[1]).decode()


def test_units_chart_lists_worst_unit_first_and_report_gives_the_yield(run_fleet_check):
    result = run_fleet_check("require = { max_mae = 2, min_yield = 0.6 }")
    assert (result.ret, result.check["units"]["failed"]) == (0, ["z"])
    assert [(limit["limit"], limit["passed"], limit["value"]) for limit in result.check["limits"]] == [
        ("min_yield", True, 2 / 3),
        ("max_mae", True, 3),
    ]
    assert result.check["units"]["interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)
    svg = extract_chart_svg(result.html, "The worst mae of each unit")
    assert re.findall(r">(z|y|&lt;x&gt;)</text>", svg) == ["z", "y", "&lt;x&gt;"]
    result.stdout.fnmatch_lines(["*2 of 3 units pass (yield 0.6667, 95 % interval 0.21 to 0.94); failed: z"])
    assert run_fleet_check("require = { max_mae = 2, min_yield = 0.7 }").ret == 1


def test_age_chart_shows_lifetime_and_recalibration_schedule(run_fleet_check, project):
    result = run_fleet_check('lifetime = "4d"\nby = "1d"\nrequire = { max_mae = 2 }')
    assert (result.ret, result.check["life"]["held"]) == (1, 2 * 86400)
    assert "held 2 days" in extract_chart_svg(result.html, "The worst mae over age")

    project.write_file("fits.py", "def fit_offset(raw, true):\n    return lambda values: values - (raw - true).mean()")
    schedule = 'recalibrate = { every = ["1d", "2d"], using = "6h", fit = "fits:fit_offset" }'
    result = run_fleet_check(f'{schedule}\nby = "1d"\nrequire = {{ max_mae = 0.1 }}')
    assert (result.ret, result.check["longest_interval"], result.check["left_out"]["co-location"]) == (0, 86400, 54)
    assert "co-location" in extract_chart_svg(result.html, "The worst mae over age")


def test_charts_show_the_original_model_with_the_checked_model(run_fleet_check):
    result = run_fleet_check(
        "perturb.additive_drift = [0, 0.1]\nrequire = { max_disagreement = 1 }", 'original = "models:add_offset"'
    )
    assert (result.ret, result.check["limits"][0]["value"]) == (1, pytest.approx(2))
    assert "original models:add_offset" in extract_chart_svg(
        result.html, "mae of models:get_first_channel and the original"
    )
    assert "original" in extract_chart_svg(result.html, "Against the original")


def test_chart_shows_reference_model_and_tolerance_covers_only_compared_levels(project):
    project.write_spec(
        "[check.c]\nperturb.additive_drift = { range = [-0.2, 0.2], steps = 5 }\n"
        "require = { max_mae = 9, max_mae_regression = 0.5 }"
    )
    assert (
        project.run_pytest(
            "--sensor-model=models:add_offset", "--sensor-compare=old.json", "--sensor-first-release"
        ).ret
        == 0
    )
    result = project.run_with_reports(
        "--sensor-model=models:get_first_channel", "--sensor-compare=old.json", "--sensor-html=r.html"
    )
    (check,) = result.report["checks"]
    # The released model's MAE is |2 + 10·l| and this one's |10·l|: it is worse only at -0.2.
    assert (check["released"], check["tolerance"]["low"], check["tolerance"]["high"]) == (
        "models:add_offset",
        -0.1,
        0.2,
    )
    assert "released models:add_offset" in extract_chart_svg(
        project.read_file("r.html"), "mae of models:get_first_channel"
    )


def test_lifetime_beyond_the_recording_fails_and_is_marked_in_the_age_chart(run_fleet_check):
    result = run_fleet_check('lifetime = "9d"\nby = "1d"\nrequire = { max_mae = 99 }')
    assert (result.statuses, result.check["life"]["held"]) == ({"c": "failed"}, 4 * 86400)
    assert "fails with no value" in extract_chart_svg(result.html, "The worst mae over age")
