"""The HTML report in a browser, and the Markdown report through a parser."""

import pytest
from markdown_it import MarkdownIt

MARKUP_NAME = "<img src=x onerror=alert(1)>|`$\\frac{$*[a](b)@all"
CHECKS = f"""
[check.'{MARKUP_NAME}']
perturb.additive_drift = [-0.1, 0.1]
by = "site"
require = {{ max_mae = 0.5 }}
[check.pair]
perturb = {{ additive_drift = [-0.1, 0.1], noise = [0, 0.1] }}
require = {{ max_mae = 9, max_bias = 9, min_bias = -9 }}
[check.many]
perturb = {{ additive_drift = {{ range = [-0.1, 0.1], per_channel = true }}, noise = [0, 0.1] }}
require = {{ max_mae = 9 }}
[check.shap]
require = {{ max_feature_share = 0.99 }}
"""


@pytest.fixture
def markup_project(project):
    """A project in which a check and a group are named with HTML, Markdown and TeX markup."""
    project.write_spec(CHECKS)
    lines = project.read_file("log.csv").splitlines()
    project.write_file("log.csv", "\n".join([lines[0] + ",site", *(f"{line},{MARKUP_NAME}" for line in lines[1:]), ""]))
    return project


def open_page(browser, path):
    """Open `path`, and assert that it makes no request, logs nothing, shows its images and fits the viewport."""
    page = browser.new_page()
    events = []

    def record_external_request(request):
        if not request.url.startswith(("data:", path.as_uri())):
            events.append(request.url)

    page.on("request", record_external_request)
    for event_name in ("dialog", "pageerror", "console"):
        page.on(event_name, lambda event: events.append(event))
    page.goto(path.as_uri())
    assert events == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (1200, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_html_report_of_failed_run_shows_charts_and_escapes_names(markup_project, browser):
    markup_project.run_pytest(
        "--sensor-model=models:get_first_channel", "--sensor-model=models:amplify_difference", "--sensor-html=r.html"
    )
    page = open_page(browser, markup_project.path / "r.html")
    assert page.inner_text("body").startswith("Sensor gate failed")
    assert page.locator("#overview th").all_inner_texts() == [
        "Check",
        "models:amplify_difference",  # The other model also fails the check `shap`.
        "models:get_first_channel",
    ]
    assert page.locator("#overview a").first.inner_text() == MARKUP_NAME
    captions = "\n".join(page.locator("figcaption").all_inner_texts())
    for expected in (
        "over the level",
        "in each group",
        "over both levels",
        "each point",
        "against truth",
        "SHAP shares",
    ):
        assert expected in captions
    assert page.locator("img").count() == page.locator("figure").count()
    assert "data: log.csv" in page.inner_text("#provenance")


def test_html_report_of_passed_run_shows_pass_badges(project, browser):
    project.write_spec()
    project.run_pytest("--sensor-model=models:get_first_channel", "--sensor-html=r.html")
    page = open_page(browser, project.path / "r.html")
    assert page.inner_text("#verdict") == "Sensor gate passed"
    assert page.locator("#overview .badge").all_inner_texts() == ["PASS", "PASS"]


def test_markdown_report_escapes_markup_in_names(markup_project):
    markup_project.run_with_reports("--sensor-model=models:get_first_channel")
    tokens = MarkdownIt().enable("table").parse(markup_project.read_file("out/r.md"))
    inline_tokens = [child for token in tokens for child in token.children or []]
    assert {token.type for token in inline_tokens} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.content for token in inline_tokens].count(MARKUP_NAME) >= 2
    assert not any("@all" in token.content for token in inline_tokens if token.type == "text")


def test_terminal_output_escapes_control_characters_in_names(markup_project):
    markup_project.write_file("log.csv", markup_project.read_file("log.csv").replace("<img", "\x1b[2J"))
    output = markup_project.run_pytest("--sensor-model=models:get_first_channel").stdout.str()
    assert "\\x1b[2J" in output
    assert "\x1b" not in output
