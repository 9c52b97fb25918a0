import hashlib
import re
import shlex

import joblib
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

EXACT_MODEL = "--sensor-model=models:get_first_channel"


def test_passing_run_prints_summary_and_writes_json_report(project, strict_warning_options):
    project.write_spec()
    result = project.run_with_reports(EXACT_MODEL, *strict_warning_options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        [
            "sensorrobust: model models:get_first_channel; sensor recording log.csv; spec co.sensor.toml; seed 0",
            "*110 rows scored*",
            "  drift  PASS     mae     1      <= 1.5  +0.5    13      additive_drift(*0.1)",
        ]
    )
    check = result.report["checks"][1]
    assert (result.report["format"], result.report["seed"], check["model"], check["rows"]) == (
        1,
        0,
        "models:get_first_channel",
        110,
    )
    point = check["points"][0]
    assert (point["levels"], point["group"], point["passed"]) == ({"additive_drift": -0.1}, None, True)
    assert (point["metrics"]["mae"], point["metrics"]["bias"]) == pytest.approx((1, -1))
    assert check["files"] == {
        f"{role}: {name}": hashlib.sha256((project.path / name).read_bytes()).hexdigest()
        for role, name in [("data", "log.csv"), ("model", "models.py")]
    }
    assert "numpy" in result.report["versions"]


@pytest.mark.parametrize(
    ("name", "arguments"), [("co.sensor.toml", []), ("my limits.toml", ["--sensor-spec=my limits.toml"])]
)
def test_failure_names_level_and_limit_and_replay_reproduces_it(project, name, arguments):
    project.write_spec(
        "[check.ok]\nrequire = { max_mae = 9 }\n[check.drift]\nperturb.noise = [0, 1]\nrequire = { max_mae = 2 }", name
    )
    result = project.run_with_reports(EXACT_MODEL, "--sensor-seed=3", *arguments)
    assert result.statuses == {"ok": "passed", "drift": "failed"}
    assert "pytest_sensorrobust" not in result.stdout.str()
    failure_line = re.search(
        r"^models:get_first_channel breaks max_mae = 2 at noise\(1.0\): mae is .*", result.stdout.str(), re.M
    )[0]
    replay_result = project.run_pytest(*shlex.split(re.search("^replay: pytest (.*)", result.stdout.str(), re.M)[1]))
    replay_result.assert_outcomes(failed=1)
    assert failure_line in replay_result.outlines


@pytest.mark.parametrize("spec", ["co.sensor.toml", "[v2] gates/co.sensor.toml", "-a/limits.toml"])
def test_replay_command_selects_only_the_failed_check_for_any_name(project, spec):
    names = ["drift", "drift 2", "not", "a[1]", "a:b", "±", "it's $HOME", "-k", "a/b", " x", "Drift", "é", "a.b"]
    project.write_spec("".join(f'[check."{name}"]\nrequire.max_mae = 1\n' for name in names), spec)
    result = project.run_pytest("--sensor-model=models:add_offset", f"--sensor-spec={spec}")
    commands = dict.fromkeys(re.findall("^replay: pytest (.*)", result.stdout.str(), re.M))
    replayed = [project.run_with_reports(*shlex.split(command)).statuses for command in commands]
    assert replayed == [{name: "failed"} for name in names]


def test_multiple_models_are_each_checked_and_ranked(project):
    project.write_spec()
    result = project.run_with_reports(EXACT_MODEL, "--sensor-model=models:add_offset")
    result.assert_outcomes(passed=2, failed=2)
    assert [(check["model"], check["passed"]) for check in result.report["checks"][1::2]] == [
        ("models:get_first_channel", True),
        ("models:add_offset", False),
    ]
    result.stdout.fnmatch_lines(
        ["*field score*", "  1 * models:get_first_channel * PASS *", "  2 * models:add_offset * FAIL *"]
    )


def test_each_spec_imports_models_from_its_own_directory(project):
    for directory, expression in (("one", "x[:, 0]"), ("two", "x[:, 0] + 5")):
        project.write_file(f"{directory}/models.py", f"def model(x): return {expression}")
        project.write_spec(name=f"{directory}/co.sensor.toml", model='path = "models:model"')
    result = project.run_pytest("-v")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["one/co.sensor.toml::clean PASSED*", "two/co.sensor.toml::clean FAILED*"])

    result = project.run_pytest(EXACT_MODEL)
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(["*name different models*"])


def test_spec_outside_rootdir_and_spec_named_twice_each_run_once(project, monkeypatch):
    project.write_spec(name="shared/co.sensor.toml", model='path = "models:get_first_channel"')
    project.write_file("shared/models.py", "def get_first_channel(x): return x[:, 0]")
    project.write_spec(name="app/co.sensor.toml", model='path = "models:get_first_channel"')
    project.write_file("app/models.py", "def get_first_channel(x): return x[:, 0]")
    project.write_file("app/pytest.ini", "[pytest]")
    monkeypatch.chdir(project.path / "app")
    result = project.run_pytest("-v", "--sensor-spec=../shared/co.sensor.toml", "--sensor-spec=./co.sensor.toml")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["*shared/co.sensor.toml::clean PASSED*"])


def test_collect_only_loads_no_model_or_data_and_keeps_reports(project):
    project.write_file("side_effect.py", "open('imported', 'w')")
    project.write_spec(model='path = "side_effect:model"')
    (project.path / "log.csv").unlink()
    project.write_file("r.json", "older")
    assert project.run_pytest("--collect-only", "--sensor-json=r.json").ret == 0
    assert not (project.path / "imported").exists()
    assert project.read_file("r.json") == "older"


@pytest.fixture
def joblib_files(project):
    joblib.dump(LinearRegression().fit([[0, 0], [1, 1], [1, 0]], [0, 1, 1]), project.path / "m.joblib")
    joblib.dump(StandardScaler().fit([[-1, -1], [1, 1]]), project.path / "s.joblib")


def test_trust_in_a_spec_applies_only_to_its_own_files(project, joblib_files):
    project.write_spec(model='path = "m.joblib"\ninput_scaler = "s.joblib"\ntrust = true')
    result = project.run_pytest()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["sensorrobust: model m.joblib; input_scaler s.joblib; *"])
    project.run_pytest(EXACT_MODEL).assert_outcomes(passed=2)
    project.write_file("m.toml", '[model]\npath = "m.joblib"')
    for model in ("m.joblib", "m.toml"):
        result = project.run_pytest(f"--sensor-model={model}")
        result.assert_outcomes(failed=2)
        result.stdout.fnmatch_lines(["*can run code when loaded. If you trust it, use --sensor-trust-model."])
        project.run_pytest(f"--sensor-model={model}", "--sensor-trust-model").assert_outcomes(passed=2)


def test_pickled_scaler_requires_trust(project, joblib_files):
    project.write_spec(model='input_scaler = "s.joblib"')
    project.run_pytest(EXACT_MODEL).assert_outcomes(failed=2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pytest.ini", "[pytest]\nsensor_model = models:get_last_row\nsensor_model_window = 3\nsensor_seed = 4"),
        (
            "pyproject.toml",
            '[tool.pytest.ini_options]\nsensor_model = "models:get_last_row"\nsensor_model_window = 3\nsensor_seed = 4',
        ),
        (
            "pyproject.toml",
            '[tool.pytest]\nsensor_model = "models:get_last_row"\nsensor_model_window = 3\nsensor_seed = 4',
        ),
    ],
)
def test_options_are_read_from_ini_keys(project, name, text):
    if "[tool.pytest]" in text and pytest.version_tuple < (9,):
        pytest.skip("native TOML settings came with pytest 9")
    project.write_file(name, text)
    project.write_file("models.py", "def get_last_row(x): return x[:, -1, 0]")
    project.write_spec()
    report = project.run_with_reports().report
    assert (report["passed"], report["seed"], report["checks"][0]["rows"]) == (True, 4, 108)


def test_limits_apply_to_each_simulated_unit(project, lstm_option):
    project.write_file("u.sensor.toml", "[check.c]\nunits = 3\nrequire = { max_mae = 1000 }")
    errors = [point["metrics"]["mae"] for point in project.run_with_reports(lstm_option).report["checks"][0]["points"]]
    assert len(set(errors)) == 3
    project.write_file("u.sensor.toml", f"[check.c]\nunits = 3\nrequire = {{ max_mae = {sorted(errors)[1]} }}")
    project.run_pytest(lstm_option).stdout.fnmatch_lines(
        [f"lstm.pt breaks * at clean, unit {errors.index(max(errors))}: *"]
    )


def test_failing_classifier_prints_its_confusion_matrix(project):
    project.write_file("log.csv", "a,gas\n0,air\n1,air\n2,CO\n3,CO\n")
    project.write_file("models.py", "def model(x): return ['CO' if a > 0 else 'air' for a in x[:, 0]]")
    sensor = 'kind = "recording"\npath = "log.csv"\nchannels = ["a"]\ntarget = "gas"\ntask = "classification"'
    project.write_file("c.sensor.toml", f"[sensor]\n{sensor}\n[check.c]\nrequire = {{ min_accuracy = 0.8 }}")
    result = project.run_pytest("--sensor-model=models:model")
    result.stdout.fnmatch_lines(
        ["*accuracy is 0.75 *", "confusion matrix*", "        CO  air", "   CO    2    0", "  air    1    1"]
    )


@pytest.mark.parametrize(
    ("reference", "sources"),
    [
        ("src.model:model", {"src/model.py": "def model(x): return x[:, 0] + OFFSET"}),
        (
            "lazy:model",
            {"lazy.py": "def model(x):\n    from calib import B\n    return x[:, 0] + B", "calib.py": "B = OFFSET"},
        ),
    ],
)
def test_spec_directories_do_not_share_namespace_packages_or_lazy_imports(project, reference, sources):
    for directory, offset in (("one", "0"), ("two", "5")):
        project.write_spec(name=f"{directory}/co.sensor.toml", model=f'path = "{reference}"')
        for name, text in sources.items():
            project.write_file(f"{directory}/{name}", text.replace("OFFSET", offset))
    project.write_file("one/test_adds_directory_to_sys_path.py", "")
    project.run_pytest().assert_outcomes(passed=2, failed=2)


def test_symlinks_to_one_spec_resolve_paths_from_their_own_directories(project):
    shared_spec = project.write_spec(name="common.toml", model='path = "models:model"')
    for directory, offset in (("one", 0), ("two", 5)):
        project.write_file(f"{directory}/models.py", f"def model(x): return x[:, 0] + {offset}")
        project.write_file(f"{directory}/log.csv", project.read_file("log.csv"))
        (project.path / directory / "co.sensor.toml").symlink_to(shared_spec)
    project.run_pytest().assert_outcomes(passed=2, failed=2)


def test_sensor_spec_option_extends_the_ini_specs(project):
    project.write_file("pytest.ini", "[pytest]\nsensor_spec = strict.toml")
    project.write_spec("[check.c]\nrequire = { min_bias = 1, max_bias = 2 }", "strict.toml")
    project.write_spec(name="easy.toml")
    project.run_pytest(EXACT_MODEL, "--sensor-spec=easy.toml").assert_outcomes(passed=2, failed=1)


def test_model_toml_file_does_not_inherit_spec_keys(project):
    project.write_spec(model="window = 5")
    project.write_file("m.toml", '[model]\npath = "models:amplify_difference"')
    assert project.run_with_reports("--sensor-model=m.toml").report["checks"][0]["rows"] == 110


def test_smallest_failing_code_reproduces_the_failure_of_another_unit(project):
    project.write_file("models.py", "def model(x): return -1000 * x[:, 0]")
    check = "[check.c]\nunits = 6\nperturb.noise = 0.001\nrequire = {{ max_mae = {} }}"
    project.write_file("u.sensor.toml", check.format(1e9))
    first_point = project.run_with_reports("--sensor-model=models:model").report["checks"][0]["points"][0]
    project.write_file("u.sensor.toml", check.format(first_point["metrics"]["mae"]))
    code = project.run_with_reports("--sensor-model=models:model").report["checks"][0]["smallest_failing"]
    test_source = f"def test_it(sensor_bench, noise): {code}"
    project.write_file("test_it.py", test_source)
    project.run_pytest("--sensor-model=models:model", "test_it.py").stdout.fnmatch_lines(["E*breaks max_mae*"])
