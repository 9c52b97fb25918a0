"""Generated examples and several profiles in the charts, the code blocks and the terminal."""

import html

from markdown_it import MarkdownIt

from pytest_sensorrobust._reports.markdown import render_markdown
from pytest_sensorrobust._types.verdict import ExampleSummary, FailingExample, Report, Verdict

ANY_DAY = 'profiles = { ranges = { CO = [0, 100], H2 = [0, 40] }, duration = "1h", min_phase = "2min" }\nfuzz = 20\n'


def list_fences(markdown):
    return [(token.info, token.content) for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def render_failure(*python_codes):
    failures = [FailingExample(None, {}, {}, code, None) for code in python_codes]
    checks = [Verdict(name="c", status="failed", examples=ExampleSummary(1, failure=failure)) for failure in failures]
    return render_markdown(Report(format=1, passed=False, seed=0, checks=checks))


def test_failing_example_appears_once_in_each_report(run_report, project, browser):
    result = run_report(ANY_DAY + "require = { max_mae = 5 }")
    failure = result.report["checks"][0]["examples"]["failure"]
    assert list_fences(result.markdown) == [("toml", failure["check"] + "\n"), ("python", failure["python"] + "\n")]
    for text in (result.markdown, html.unescape(result.html)):
        assert (text.count("[check.failing_example]"), text.count("sensor_bench.evaluate(")) == (1, 1)
    assert ">failing example<" in result.charts["mae of each example"]
    assert "Time history of the failing example" in result.charts

    page = browser.new_page()
    page.goto((project.path / "out/r.html").as_uri())
    page.locator("pre.example").first.click()
    assert page.evaluate("getSelection().toString()").strip() == failure["check"]


def test_passing_examples_are_counted_and_not_joined_over_level(run_report):
    result = run_report(ANY_DAY + "perturb.additive_drift = [-0.1, 0.1]\nrequire = { max_mae = 99, min_r2 = -1e12 }")
    skipped_count = result.report["checks"][0]["examples"]["skipped"]["min_r2"]
    for text in (result.markdown, result.html, result.stdout.str()):
        assert f"20 generated examples; {skipped_count} could not check min_r2" in text
    assert {"mae of each example", "r2 of each example", "Time history of the worst point"} <= result.charts.keys()
    assert not any("level" in caption for caption in result.charts)
    assert "fails with no value" not in result.charts["r2 of each example"]


def test_examples_with_different_operators_get_no_heat_map(run_report):
    test = """
@seeded
@given(faults=perturbations({additive_drift: (0.01, 0.1), noise: (0.01, 0.1)}, max_count=1))
def test_faults(sensor_bench, faults):
    sensor_bench.evaluate(*faults).require(max_mae=99)
"""
    assert list(run_report(test=test).charts) == [
        "mae of each example",
        "Prediction against truth at the worst point",
        "Time history of the worst point",
    ]


def test_each_fixed_profile_gets_its_own_curve(run_report):
    test = """
def test_sweeps(sensor_bench):
    for peak in (10, 20):
        sensor_bench.sweep(additive_drift, 0, 0.1, profile={"CO": [("1h", 0, peak)]}).require(max_mae=99)
"""
    assert [caption for caption in run_report(test=test).charts if "level" in caption] == [
        "mae over the level, under CO 0 to 10 for 1h",
        "mae over the level, under CO 0 to 20 for 1h",
    ]


def test_code_cannot_close_its_fence_or_hold_control_characters():
    assert list_fences(render_failure("a\n````\n<img>\r\x1b")) == [("python", "a\n````\n<img>\\r\\x1b\n")]


def test_markdown_omits_long_code_and_is_never_cut_inside_fence():
    assert list_fences(render_failure("x" * 5001)) == []
    markdown = render_failure(*["x\n" * 2000 + "end"] * 20)
    assert markdown.endswith("The JSON and HTML reports are complete.\n")
    assert {content[-4:] for _, content in list_fences(markdown)} == {"end\n"}


def test_terminal_keeps_start_and_unit_of_long_location(run_report):
    result = run_report(
        'profile = { CO = [["20min", 0], ["20min", 50], ["20min", 0, 30]] }\nunits = 2\n'
        'perturb.additive_drift = { levels = 0.1, start = "10min", end = "30min" }\nrequire = { max_mae = 99 }'
    )
    result.stdout.fnmatch_lines(["  c * PASS * additive_drift(0.1, start=*...*, unit ?"])
