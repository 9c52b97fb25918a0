"""Ways in which a run could exit 0 without checking the model against the user's limits."""

import pytest

from pytest_sensorrobust import load_sensor, make_dataset

EXACT_MODEL = "--sensor-model=models:get_first_channel"
BENCH_TEST = "def test_limits(sensor_bench): assert sensor_bench.evaluate().mae < 0\n"
UNRELATED_TEST = "def test_other(): pass\n"


def test_reference_lstm_passes_the_builtin_spec_in_an_empty_directory(pytester, lstm_option):
    pytester.runpytest(lstm_option).assert_outcomes(passed=7)


def test_untrained_network_fails_the_builtin_spec(pytester, lstm_option):
    from sensorrobust_torch.reference import build_untrained_network, save_checkpoint

    save_checkpoint(
        build_untrained_network("lstm", make_dataset(load_sensor()).feature_names, 0), pytester.path / "lstm.pt"
    )
    result = pytester.runpytest(lstm_option, "-k", "clean")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["lstm.pt breaks max_mae*"])


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"test_a.py": UNRELATED_TEST}, ["test_a.py"]),
        ({"test_b.py": BENCH_TEST}, ["--ignore=test_b.py"]),
        ({"test_b.py": BENCH_TEST}, ["--ignore-glob=*_b.py"]),
        ({"test_b.py": BENCH_TEST}, ["--deselect=test_b.py"]),
        ({"test_b.py": BENCH_TEST}, ["-k", "not limits"]),
        ({"test_b.py": BENCH_TEST}, ["-m", "not sensorrobust"]),
        ({"test_b.py": BENCH_TEST, "conftest.py": "collect_ignore = ['test_b.py']"}, []),
        ({"gate/test_b.py": BENCH_TEST, "pytest.ini": "[pytest]\nnorecursedirs = gate"}, []),
        ({"test_b.py": "import pytest\npytest.importorskip('absent')\n" + BENCH_TEST}, []),
        ({"test_b.py": "import pytest\n@pytest.mark.skip\n" + BENCH_TEST}, []),
        ({"test_b.py": "import pytest\n@pytest.mark.xfail\n" + BENCH_TEST}, []),
        ({"test_b.py": "def test_no_evaluation(sensor_bench): pass"}, []),
        ({"build/mine.sensor.toml": ""}, []),
        ({"sensor.toml": ""}, []),
        ({"gate/test_b.py": BENCH_TEST, "pytest.ini": "[pytest]\ntestpaths = test_a.py"}, []),
        ({}, ["-k", "other"]),
    ],
)
def test_unevaluated_model_fails_the_run_without_builtin_spec_fallback(project, files, arguments):
    for name, text in {"test_a.py": UNRELATED_TEST, **files}.items():
        project.write_file(name, text)
    result = project.run_with_reports(EXACT_MODEL, *arguments)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["No test that ran evaluated models:get_first_channel.*"])
    assert not any(check["spec"] == "builtin" for check in result.report["checks"])


def test_builtin_spec_does_not_run_after_a_collection_error(project):
    project.write_file("test_b.py", "import absent\n" + BENCH_TEST)
    result = project.run_with_reports(EXACT_MODEL, "--continue-on-collection-errors")
    assert result.statuses == {"test_b.py": "error"}


def test_every_named_model_must_be_evaluated(project):
    project.write_spec()
    result = project.run_with_reports(EXACT_MODEL, "--sensor-model=models:add_offset", "-k", "first_channel")
    result.stdout.fnmatch_lines(["No test that ran evaluated models:add_offset.*"])


def test_spec_outside_testpaths_fails_the_run(project):
    project.write_file("pytest.ini", "[pytest]\ntestpaths = tests")
    project.write_spec(name="tests/easy.sensor.toml")
    project.write_spec(name="hard.sensor.toml")
    result = project.run_with_reports(EXACT_MODEL)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["hard.sensor.toml is outside `testpaths`*"])
    assert project.run_pytest(EXACT_MODEL, "-m", "sensorrobust").ret == 1
    assert project.run_pytest(EXACT_MODEL, "--ignore=hard.sensor.toml").ret == 0


@pytest.mark.parametrize("name", ["co.sensor.toml", "firmware/gates/co.sensor.toml"])
def test_spec_with_model_outside_testpaths_fails_a_run_without_options(project, name):
    project.write_file("pytest.ini", "[pytest]\ntestpaths = tests")
    project.write_file("tests/test_a.py", UNRELATED_TEST)
    project.write_spec(name=name, model='path = "models:get_first_channel"')
    result = project.run_pytest()
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"{name} is outside `testpaths`*"])
    assert project.run_pytest(f"--ignore={name}").ret == project.run_pytest("tests").ret == 0


def test_spec_outside_testpaths_fails_unless_the_ini_file_names_it(project):
    project.write_file("pytest.ini", "[pytest]\ntestpaths = tests\nsensor_spec = gates/a.sensor.toml")
    project.write_file("tests/test_a.py", UNRELATED_TEST)
    project.write_spec(name="gates/a.sensor.toml")
    project.run_pytest(EXACT_MODEL).assert_outcomes(passed=3)
    project.write_spec(name="gates/b.sensor.toml")
    project.run_pytest(EXACT_MODEL).assert_outcomes(passed=3, failed=1)


def test_specs_in_ignored_directories_do_not_fail_the_run(project):
    project.write_file("pytest.ini", "[pytest]\ntestpaths = tests")
    project.write_file("tests/test_a.py", UNRELATED_TEST)
    project.write_file("env/pyvenv.cfg", "")
    project.write_file("conftest.py", "collect_ignore = ['old']")
    for directory in "env/lib", "build", ".cache", "old/gates", "data/2024":
        project.write_spec(name=f"{directory}/co.sensor.toml")
    project.run_pytest("--ignore=data").assert_outcomes(passed=1)


def test_report_without_checks_fails_the_run(project):
    project.write_file("test_a.py", UNRELATED_TEST)
    assert project.run_with_reports().ret == 1


def test_spec_with_only_skipped_checks_fails_the_run(project):
    project.write_spec(model='path = "models:add_offset"')
    project.write_file("conftest.py", "import pytest\ndef pytest_runtest_setup(): pytest.skip('no')")
    assert project.run_pytest("--sensor-spec=co.sensor.toml").ret == 1


def test_early_exit_with_status_0_fails_the_run(project):
    project.write_spec(name="z.sensor.toml", model='path = "models:add_offset"')
    project.write_file("test_a.py", "import pytest\ndef test_stop(): pytest.exit('enough', 0)")
    result = project.run_with_reports()
    assert (result.ret, set(result.statuses.values())) == (1, {"not run"})


def test_missing_model_is_an_error_not_a_skip(project):
    project.write_spec()
    project.write_file("test_b.py", BENCH_TEST)
    result = project.run_pytest()
    result.assert_outcomes(errors=1, failed=2)
    result.stdout.fnmatch_lines(["There is no model to check. Pass --sensor-model*"])
    assert "pytest_sensorrobust/" not in result.stdout.str()


@pytest.mark.parametrize(
    ("ini", "arguments", "message"),
    [
        ("", ["--sensor-model="], "--sensor-model is empty"),
        ("sensor_model =", [], "--sensor-model is empty"),
        ("sensor_spce = co.toml", [], "Did you mean 'sensor_spec'"),
        ("", ["--sensor-seed=-1"], "must be an integer from 0 to 2**63 - 1, got '-1'"),
        ("", ["--sensor-json=log.csv", "--sensor-compare=./log.csv"], "would overwrite"),
        ("", ["--sensor-json=r", "--sensor-html=r"], "would overwrite"),
        ("", ["--sensor-json=."], "not a regular file"),
    ],
)
def test_invalid_option_is_a_usage_error(project, ini, arguments, message):
    project.write_file("pytest.ini", f"[pytest]\n{ini}")
    project.write_file("test_a.py", UNRELATED_TEST)
    result = project.run_pytest(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert (project.path / "log.csv").exists()


def test_space_separated_path_that_changes_the_rootdir_is_rejected(project, monkeypatch):
    project.write_file("app/pytest.ini", "[pytest]\nsensor_spec = strict.toml")
    project.write_file("pytest.ini", "[pytest]")
    project.write_file("shared/m.toml", '[model]\npath = "models:get_first_channel"')
    monkeypatch.chdir(project.path / "app")
    assert project.run_pytest("--sensor-json", project.write_file("old.json", "{}")).ret == pytest.ExitCode.USAGE_ERROR
    result = project.run_pytest("--sensor-model", "../shared/m.toml")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Write --sensor-model=../shared/m.toml" in result.stderr.str()


def test_space_separated_path_inside_the_rootdir_is_accepted(project):
    project.write_spec()
    project.write_file("m.toml", '[model]\npath = "models:get_first_channel"')
    project.run_pytest("--sensor-model", "m.toml").assert_outcomes(passed=2)


def test_misspelt_marker_argument_or_spec_path_fails(project):
    project.write_file("test_b.py", "import pytest\n@pytest.mark.sensorrobust(specs='a')\n" + BENCH_TEST)
    project.run_pytest(EXACT_MODEL).stdout.fnmatch_lines(["*Did you mean 'spec'*"])
    result = project.run_with_reports(EXACT_MODEL, "--sensor-spec=missing.toml")
    assert (result.ret, result.statuses["missing.toml"]) == (2, "error")
