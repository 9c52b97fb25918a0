"""Which of several models pass, how they rank, and the relaxed limits below the verdict."""

import pytest
from markdown_it import MarkdownIt

from pytest_sensorrobust._reports.html import render_html
from pytest_sensorrobust._reports.markdown import render_markdown
from pytest_sensorrobust._reports.ranking import RANKING_RULE, rank_models
from pytest_sensorrobust._reports.terminal import format_summary_lines
from pytest_sensorrobust._types.verdict import LimitSummary, Relaxation, Report, Verdict

MODEL_OPTIONS = "--sensor-model=models:add_offset", "--sensor-model=models:get_first_channel"


def build_check(model, status="passed", *, name="c", spec="s.toml", mae=1.0, **fields):
    limit = LimitSummary("max_mae", "mae", 5.0, mae <= 5, mae, 5 - mae, 0, "clean")
    return Verdict(
        name=name, spec=spec, model=model, status=status, passed=status == "passed", limits=[limit], **fields
    )


def build_report(*checks, passed=False, **fields):
    return Report(format=1, passed=passed, seed=0, checks=list(checks), **fields)


def list_ranks(report):
    return [(row.rank, row.model, row.status) for row in rank_models(report).rows]


def render_terminal(report):
    return "\n".join(line for line, _ in format_summary_lines(report, 120))


def test_all_reports_give_the_same_ranking(project, browser):
    project.write_spec()
    result = project.run_with_reports(*MODEL_OPTIONS, "--sensor-html=out/r.html")
    page = browser.new_page()
    page.goto((project.path / "out/r.html").as_uri())
    assert page.inner_text("#verdict") == "Sensor gate failed: 1 of 2 models pass"
    assert page.locator("h2").first.inner_text() == "Models"
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#ranking tr").all()[1:]]
    assert [row[:4] for row in rows] == [
        ["1", "models:get_first_channel", "PASS", "2 of 2"],
        ["2", "models:add_offset", "FAIL", "0 of 2"],
    ]
    assert [row[-1] for row in rows] == [
        "closest limit: mae 1 ≤ 1.5 in drift",
        "failed: clean, drift; no better than a constant",
    ]
    markdown = project.read_file("out/r.md")
    assert "| 1 | `models:get_first_channel` | PASS | 2 of 2 |" in markdown
    assert "| 2 | `models:add_offset` | **FAIL** | 0 of 2 |" in markdown
    for text in (markdown, result.stdout.str()):
        assert "FAILED (1 of 2 models pass; 4 checks over all models: 2 failed, 2 passed)" in text
    for text in (markdown, result.stdout.str(), page.inner_text("body")):
        assert RANKING_RULE in text


def test_model_with_deselected_check_does_not_pass(project):
    project.write_spec()
    result = project.run_with_reports(*MODEL_OPTIONS, "-k", "add_offset or clean")
    result.stdout.fnmatch_lines(["*models:get_first_channel * INCOMPLETE * 1 of 2 * not run: drift"])


def test_python_tests_are_ranked_and_unrelated_failure_blocks_every_model(project):
    project.write_spec()
    source = "def test_clean(sensor_bench):\n    sensor_bench.evaluate().require(max_mae=1)\n"
    project.write_file("test_a.py", f"{source}def test_other():\n    assert False\n")
    result = project.run_with_reports(*MODEL_OPTIONS, "--sensor-spec=co.sensor.toml")
    result.stdout.fnmatch_lines(["*get_first_channel * BLOCKED * 3 of 3 *", "FAILED (0 of 2 models pass, 1 blocked *"])


def test_checks_precede_field_score_which_precedes_margin():
    report = build_report(
        build_check("failing", "failed", mae=6.0, field_score=1.0),
        build_check("narrow", mae=4.0, field_score=3.0),
        build_check("wide", mae=2.0, field_score=3.0),
        build_check("copy", mae=2.0, field_score=3.0),
        build_check("unscored", mae=0.0),
        build_check("robust", mae=4.5, field_score=2.0),
    )
    assert [row[:2] for row in list_ranks(report)] == [
        (1, "robust"),
        (2, "wide"),
        (2, "copy"),
        (4, "narrow"),
        (5, "unscored"),
        (6, "failing"),
    ]


@pytest.mark.parametrize(
    ("status", "expected"), [("skipped", "incomplete"), ("not run", "incomplete"), ("error", "error")]
)
def test_model_passes_only_if_every_check_ran(status, expected):
    report = build_report(build_check("a", status), build_check("b"), passed=status == "skipped")
    assert list_ranks(report) == [(1, "b", "passed"), (2, "a", expected)]


@pytest.mark.parametrize(
    ("other_checks", "problems"), [([], ["Interrupted."]), ([Verdict(name="collection", status="error")], []), ([], [])]
)
def test_run_wide_failure_blocks_models(other_checks, problems):
    report = build_report(build_check("a"), build_check("b"), *other_checks, problems=problems)
    assert list_ranks(report) == [(1, "a", "blocked"), (1, "b", "blocked")]


def test_models_of_different_specs_are_not_ranked():
    assert rank_models(build_report(build_check("a"), build_check("b", spec="other.toml"))) is None


def test_relaxations_follow_the_verdict_of_a_passed_run(browser):
    relaxations = [Relaxation("<i>drift", "max_mae was raised from 5 to 50")]
    report = build_report(build_check("a"), build_check("b"), passed=True, relaxations=relaxations)
    assert render_terminal(report).splitlines()[-3:] == [
        "PASSED (2 of 2 models pass; 2 checks over all models: 2 passed)",
        "Relaxed since the released report:",
        "  <i>drift: max_mae was raised from 5 to 50",
    ]
    assert render_markdown(report).splitlines()[2:5] == [
        "### ⚠️ Relaxed since the released report",
        "",
        "- `<i>drift`: `max_mae was raised from 5 to 50`",
    ]
    page = browser.new_page()
    page.set_content(render_html(report))
    assert page.locator("main > *").first.inner_text().splitlines() == [
        "Relaxed since the released report",
        "<i>drift: max_mae was raised from 5 to 50",
    ]


def test_markdown_counts_the_relaxations_that_exceed_its_size():
    relaxations = [Relaxation(f"check{index}", "x" * 100) for index in range(1000)]
    markdown = render_markdown(build_report(relaxations=relaxations, problems=["y" * 70_000]))
    assert len(markdown) < 65_536
    assert f"**and {1000 - markdown.count('- check')} more**" in markdown


def test_backticks_in_messages_are_rendered_as_code():
    report = build_report(problems=["Set `skip_units` in <b>."])
    assert "Set <code>skip_units</code> in &lt;b&gt;." in render_html(report)
    assert "<code>Set skip_units in &lt;b&gt;.</code>" in MarkdownIt().render(render_markdown(report))
