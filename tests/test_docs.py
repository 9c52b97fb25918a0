"""The documentation's code samples run, its links resolve, and its tables are complete."""

import re
import runpy
import shlex
import shutil
import textwrap
import tomllib
from pathlib import Path

import pytest

from pytest_sensorrobust import operators
from pytest_sensorrobust._bench.spec import BUILTIN_SPEC, read_spec
from pytest_sensorrobust._cli.main import main
from pytest_sensorrobust._metrics import METRICS

REPO_ROOT = Path(__file__).parents[1]
PAGES = sorted([*REPO_ROOT.glob("*.md"), *REPO_ROOT.glob("docs/*.md"), *REPO_ROOT.glob("examples/*/README.md")])
FILE_NAME_PATTERN = re.compile(r"# (\S+\.(?:py|toml))\n")


def extract_code_blocks(page):
    matches = re.findall(r"^( *)```(\w+)\n(.*?)^\1```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(code)) for _, language, code in matches]


def extract_sample_files(page):
    """Return the code blocks of `page` that start with a file name comment, by file name."""
    files = {}
    for _, code in extract_code_blocks(page):
        match = FILE_NAME_PATTERN.match(code)
        if match:
            files[match[1]] = code
    return files


def extract_anchors(path):
    if not path.is_file():
        return set()
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(REPO_ROOT)))


@parametrize_pages([page for page in PAGES if extract_sample_files(page)])
def test_sample_files_run_successfully(page, pytester, monkeypatch, reference_lstm):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copy(reference_lstm, pytester.path)
    files = extract_sample_files(page)
    for name, code in files.items():
        (pytester.path / name).write_text(code, encoding="utf-8")
    for name in files:
        if name.endswith(".py") and not name.startswith(("test_", "conftest")):
            assert runpy.run_path(name, run_name="__main__")
    text = "".join(files.values())
    if any(name.startswith("test_") or name.endswith(".sensor.toml") for name in files):
        needs_model = (
            ("sensor_bench" in text or "[check." in text) and "[model]" not in text and "sensor_model" not in text
        )
        arguments = ["--sensor-model=lstm.pt"] if needs_model else []
        assert pytester.runpytest(*arguments).ret == 0


@parametrize_pages(
    [page for page in PAGES if any(language in ("python", "toml") for language, _ in extract_code_blocks(page))]
)
def test_python_samples_compile_and_spec_samples_parse(page, tmp_path):
    for language, code in extract_code_blocks(page):
        if language == "python":
            assert compile(code, page.name, "exec")
        elif language == "toml" and "check" in tomllib.loads(code):
            (tmp_path / "sample.toml").write_text(code, encoding="utf-8")
            assert read_spec(tmp_path / "sample.toml").checks


def test_command_line_samples_exit_with_zero(pytester):
    lines = [line for _, code in extract_code_blocks(REPO_ROOT / "docs/command-line.md") for line in code.splitlines()]
    assert [main(shlex.split(line)[1:]) for line in lines] == [0, 0]


@parametrize_pages(PAGES)
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in extract_anchors(path)):
            broken_links.append(f"{target}#{anchor}")
    assert broken_links == []


def test_docs_list_every_operator_metric_and_page():
    for page, names in (("operators", operators.__all__), ("limits", [metric.name for metric in METRICS])):
        text = (REPO_ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
        assert [name for name in names if f"`{name}`" not in text] == []
    readme = (REPO_ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in REPO_ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_documented_builtin_checks_match_builtin_spec():
    code_blocks = extract_code_blocks(REPO_ROOT / "docs/specs.md")
    documented_spec = [tomllib.loads(code) for language, code in code_blocks if language == "toml"][-1]
    assert documented_spec["check"] == tomllib.loads(BUILTIN_SPEC.read_text(encoding="utf-8"))["check"]
