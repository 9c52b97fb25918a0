"""A report replaces only an earlier report."""

import pytest

EXACT_MODEL = "--sensor-model=models:get_first_channel"


def read_project_files(project):
    return {path.name: path.read_bytes() for path in project.path.iterdir() if path.is_file()}


@pytest.mark.parametrize("report_format", ["json", "html", "markdown"])
def test_report_does_not_overwrite_a_file_that_is_not_a_report_of_its_format(project, old_reports, report_format):
    project.write_spec()
    other_files = {
        "test_a.py": "def test_a(): pass",
        "README.md": "## Sensor gate: how it works\n",
        "notes.md": old_reports["markdown"].read_text(encoding="utf-8") + "\nWhy we shipped anyway.\n",
        "model.json": '{"format": 1, "learner": {}}',
        "index.html": "<!DOCTYPE html><title>Home</title>",
    }
    for name, text in other_files.items():
        project.write_file(name, text)
    original_files = read_project_files(project)
    report_of_other_format = old_reports["html" if report_format == "json" else "json"]
    for name in *other_files, "log.csv", "models.py", "co.sensor.toml", report_of_other_format:
        for arguments in (
            [f"--sensor-{report_format}", name, EXACT_MODEL],
            [f"--sensor-{report_format}={name}", "--no-such-option"],
        ):
            assert project.run_pytest(*arguments).ret == pytest.ExitCode.USAGE_ERROR
    assert read_project_files(project) == original_files
    assert "Name another file" in project.run_pytest(f"--sensor-{report_format}=log.csv").stderr.str()


@pytest.mark.parametrize(
    "transform",
    [lambda data: data, lambda data: b"", lambda data: data.replace(b"\n", b"\r\n")],
    ids=["unchanged", "empty", "CRLF"],
)
def test_reports_of_released_and_current_version_are_overwritten(project, old_reports, transform):
    project.write_spec("[check.fresh]\nrequire.max_mae = 1")
    for path in old_reports.values():
        path.write_bytes(transform(path.read_bytes()))
    options = [f"--sensor-{report_format}={path}" for report_format, path in old_reports.items()]
    for model, exit_code in ("add_offset", 1), ("get_first_channel", 0), ("add_offset", 1):
        assert project.run_pytest(f"--sensor-model=models:{model}", *options).ret == exit_code
        assert all(f"models:{model}" in path.read_text(encoding="utf-8") for path in old_reports.values())


@pytest.mark.parametrize(
    ("ini", "arguments"),
    [
        ("", ["--sensor-compare=r.json", "--sensor-json=./r.json"]),
        ("", ["--sensor-compare=r.json", "--sensor-json=link.json"]),
        ("sensor_compare = r.json", ["--sensor-json=r.json"]),
        ("sensor_compare = r.json", ["--sensor-json=r.json", "--sensor-compare=other.json"]),
        ("", ["--sensor-json=new", "--junitxml=new"]),
    ],
)
def test_report_does_not_overwrite_reference_report_or_another_output(project, old_reports, ini, arguments):
    project.write_file("pytest.ini", f"[pytest]\n{ini}")
    (project.path / "link.json").symlink_to("r.json")
    original_files = read_project_files(project)
    assert "would overwrite" in project.run_pytest(*arguments).stderr.str()
    assert read_project_files(project) == original_files


def test_file_written_during_the_run_is_not_overwritten(project):
    project.write_spec()
    project.write_file("test_a.py", "import pathlib\ndef test_a(): pathlib.Path('r.json').write_text('[1]')")
    assert project.run_pytest(EXACT_MODEL, "--sensor-json=r.json").ret == 1
    assert project.read_file("r.json") == "[1]"
