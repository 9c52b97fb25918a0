"""Specs and `@given` tests treat generated examples alike."""

import pytest

from pytest_sensorrobust import Profile
from pytest_sensorrobust._bench.example_log import compute_example_key

ANY_DAY = '[check.any_day]\nprofiles = { ranges = { CO = [0, 200] }, duration = "2h", min_phase = "2min" }\n'
QUICK = f"{ANY_DAY}fuzz = 40\n"


def format_test(body, faults="perturbations({additive_drift: (-0.01, 0.01)})"):
    return (
        f"@seeded\n@given(profile=any_day, faults={faults})\ndef test_any_day(sensor_bench, profile, faults):\n"
        f"    result = sensor_bench.evaluate(*faults, profile=profile)\n    {body}\n"
    )


@pytest.fixture(params=["spec", "given"])
def run_limits(request, cell_project):
    """Check `limits`, written as Python keywords, under small drift, through either interface."""

    def run_check(limits, model, *arguments):
        if request.param == "given":
            return cell_project.run_test(format_test(f"result.require({limits})"), model, *arguments)
        checks = f"{QUICK}perturb.additive_drift = [-0.01, 0.01]\nrequire = {{ {limits} }}"
        return cell_project.run_spec(checks, model, *arguments)

    return run_check


def test_failure_shrinks_to_one_round_phase_and_no_fault(run_limits):
    result, check = run_limits("max_peak_error=3", "wraps_at_150")
    failure = check["examples"]["failure"]
    assert (result.ret, failure["profile"], failure["levels"]) == (1, {"CO": [["2h", 160]]}, {})
    assert (check["limits"][0]["value"], check["limits"][0]["where"]) == (150, "clean under CO 160 for 2h")
    result.stdout.fnmatch_lines(['*profile = { CO = [[][[]"2h", 160]] }', "*profile=Profile({'CO': *"])


def test_correct_model_passes_and_skips_undefined_limit(run_limits):
    result, check = run_limits("max_peak_error=3, min_r2=-1e9", "exact")
    assert result.ret == 0
    assert 0 < check["examples"]["skipped"]["min_r2"] < check["examples"]["count"] - 10


def test_value_that_model_leaves_undefined_is_not_skipped(cell_project):
    checks = f"{QUICK}require = {{ min_pearson_r2 = 0.5 }}"
    result, check = cell_project.run_spec(checks, "constant_above_150")
    assert (result.ret, check["limits"][0]["passed"]) == (1, False)
    assert "pearson_r2 is undefined" in check["limits"][0]["reason"]


def test_limit_that_no_profile_defines_fails(cell_project):
    checks = f"{QUICK}alarm = {{ above = 500 }}\nrequire = {{ max_mae = 1, max_missed_events = 0 }}"
    test = format_test("result.require(alarm={'above': 500}, max_mae=2, max_missed_events=0)")
    for result, _ in (cell_project.run_spec(checks, "exact"), cell_project.run_test(test, "exact")):
        assert result.ret == 1
        result.stdout.fnmatch_lines(["*Only 0 of * generated examples checked max_missed_events*there is no event*"])


def test_operator_that_never_has_an_effect_fails(cell_project):
    profiles = 'profiles = { ranges = { CO = [0, 0] }, duration = "2h", min_phase = "2min" }'
    perturb = "perturb = { multiplicative_drift = [0, 0.1], additive_drift = [0, 0.01] }"
    result, _ = cell_project.run_spec(f"[check.air]\n{profiles}\n{perturb}\nrequire = {{ max_mae = 2 }}", "exact")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*Only 0 of * generated examples checked multiplicative_drift*"])


def test_deviation_limit_ignores_examples_without_fault(run_limits):
    assert run_limits("max_peak_deviation=1.01", "exact")[0].ret == 0
    assert run_limits("max_peak_deviation=0.9", "exact")[0].ret == 1


def test_printed_check_and_python_replay_same_value(cell_project):
    perturb = "perturb.spikes = { range = [0, 0.1], timed = true }\nperturb.power_cycle = [0, 1]\n"
    limits = "alarm = { above = 500 }\nrequire = { max_mae = 4, max_missed_events = 0 }"
    _, check = cell_project.run_spec(f"{QUICK}{perturb}{limits}", "exact")
    failure, expected = check["examples"]["failure"], check["limits"][0]
    assert list(failure["levels"]) == ["spikes"]

    *imports, line = failure["python"].split("\n")
    source = "\n".join([*imports, "def test_replay(sensor_bench):", f"    {line}"])
    for _, replay in (cell_project.run_spec(failure["check"], "exact"), cell_project.run_test(source, "exact")):
        assert [(limit["value"], limit["where"]) for limit in replay["limits"]] == [
            (expected["value"], expected["where"])
        ]


def test_seed_fixes_examples_of_spec(cell_project):
    def list_profiles(*arguments):
        _, check = cell_project.run_spec(f"{ANY_DAY}require = {{ max_mae = 2 }}", "offset", *arguments)
        return list(check["profiles"])

    profile_ids = list_profiles()
    cell_project.pytester.makepyfile(conftest="CONSTANTS = [1, 2, 3, 5, 7, 11, 13, 250, 500, 750]")
    assert len(profile_ids) == 100
    assert profile_ids == list_profiles() != list_profiles("--sensor-seed=1")


@pytest.mark.parametrize("model", ["raises_above_150", "nan_above_150"])
def test_model_error_is_shrunk_and_printed(run_limits, model):
    result, check = run_limits("max_mae=3", model, "--sensor-html=report.html")
    assert (result.ret, check["examples"]["failure"]["profile"]) == (1, {"CO": [["2h", 160]]})
    assert "Profile({'CO': [('2h', 160)]})" in result.stdout.str()


def test_state_that_leaks_between_examples_fails(run_limits):
    result, _ = run_limits("max_mae=3", "latches_globally")
    assert result.ret == 1
    assert "keeps state between calls" in result.stdout.str()


def test_bare_assert_reports_shrunk_example(cell_project):
    test = format_test("assert result.peak_error < 3")
    result, check = cell_project.run_test(test, "exact")
    assert (result.ret, check["examples"]["count"] > 30) == (0, True)
    _, check = cell_project.run_test(test, "wraps_at_150")
    assert check["examples"]["failure"]["profile"] == {"CO": [["2h", 160]]}


def test_reading_undefined_metric_does_not_discard_example(cell_project):
    result, _ = cell_project.run_test(format_test("print(result.mape); result.require(max_mae=2)"), "exact")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*mape is undefined*Limit it with require()*"])


def test_example_is_checked_without_fault_that_has_no_effect(cell_project):
    checks = f"{QUICK}perturb.multiplicative_drift = -0.01\nrequire = {{ max_mae = 3 }}"
    assert cell_project.run_spec(checks, "exact")[0].ret == 0
    _, check = cell_project.run_model("wrong_in_clean_air")
    assert (check["examples"]["failure"]["profile"], check["examples"]["failure"]["levels"]) == (
        {"CO": [["2h", 0]]},
        {},
    )


def test_model_with_constant_output_under_profiles_fails_relative_limit(cell_project):
    limits = "perturb.additive_drift = [0, 0.1]\nrequire = { max_mae_ratio = 1.01 }"
    for check in (ANY_DAY.replace("[0,", "[170,"), '[check.high]\nprofile = { CO = [["1h", 170, 200]] }\n'):
        result, _ = cell_project.run_spec(check + limits, "constant_above_150")
        assert result.ret == 1
        assert "is constant" in result.stdout.str()


def test_spec_draws_beyond_fuzz_until_each_operator_is_applied(cell_project):
    checks = f"{ANY_DAY}fuzz = 1\nperturb.additive_drift = [0, 1]\nrequire = {{ max_mae = 0.01 }}"
    _, check = cell_project.run_spec(checks, "exact")
    assert list(check["examples"]["failure"]["levels"]) == ["additive_drift"]


def test_rare_event_gets_more_examples_instead_of_failing_correct_model(cell_project):
    alarm = "alarm = { above = 190, min_duration = '50min' }"
    _, check = cell_project.run_spec(f"{ANY_DAY}fuzz = 12\n{alarm}\nrequire = {{ max_missed_events = 0 }}", "exact")
    assert (check["passed"], check["examples"]["count"] - check["examples"]["skipped"]["max_missed_events"]) == (
        True,
        10,
    )
    body = "result.require(alarm={'above': 190, 'at': 100, 'min_duration': '50min'}, max_missed_events=0)"
    assert cell_project.run_test(format_test(body), "exact")[0].ret == 0


def test_example_that_skips_in_two_calls_is_rejected_once(cell_project):
    require = "result.require(alarm={'above': 190, 'at': 100, 'min_duration': '50min'}, max_missed_events=0)"
    assert cell_project.run_test(format_test(f"{require}\n    {require}"), "exact")[0].ret == 0


def test_benches_that_examples_build_share_their_counts(cell_project):
    body = "Bench(lambda rows: rows[:, 0], load_sensor('cell.sensor.toml')).evaluate(profile=profile).require(min_r2=1)"
    source = f"from pytest_sensorrobust import Bench, load_sensor\n{format_test(body)}"
    assert cell_project.run_test(source, "exact")[0].ret == 0


def test_default_min_phase_is_at_least_step_of_sensor(cell_project):
    checks = '[check.short]\nprofiles = { ranges = { CO = [0, 200] }, duration = "20min" }\nrequire = { max_mae = 1 }'
    assert cell_project.run_spec(checks, "exact")[0].ret == 0


def test_each_call_of_require_needs_its_own_examples(cell_project):
    constant = "sensor_bench.evaluate(profile={'CO': [['1h', 5]]}).require(min_r2=-1e9)"
    result, _ = cell_project.run_test(format_test(f"result.require(min_r2=-1e9)\n    {constant}"), "exact")
    result.stdout.fnmatch_lines(["*Only 0 of 1 generated examples checked min_r2*"])


@pytest.mark.parametrize(
    "body",
    [
        "assert sensor_bench.tolerance(multiplicative_drift, 0, 0.1, profile=profile, LIMITS) == (0, 0.1)",
        "assert sensor_bench.lifetime(profile=profile, by='1h', LIMITS).total_seconds() == 7200",
    ],
)
def test_tolerance_and_lifetime_skip_undefined_limit(cell_project, body):
    body = body.replace("LIMITS", "alarm={'above': 50, 'at': 40}, max_missed_events=0")
    assert cell_project.run_test(format_test(body), "exact")[0].ret == 0


def test_printed_example_names_seed(cell_project):
    _, check = cell_project.run_spec(f"{QUICK}require = {{ max_mae = 0.5 }}", "offset", "--sensor-seed=3")
    assert all("# Needs --sensor-seed=3" in check["examples"]["failure"][form] for form in ("check", "python"))


def test_compare_replays_each_example_under_its_own_regression_limits(cell_project):
    body = (
        "result.require(by='1h', max_mae_regression=2)\n    sensor_bench.evaluate().require(max_mae_regression=BOUND)"
    )
    compare = "--sensor-compare=released.json"
    for bound, model, arguments, exit_code in (
        (1.5, "exact", ["--sensor-first-release"], 0),
        (1.5, "offset", [], 0),
        (0.5, "offset", [], 1),
    ):
        test = format_test(body.replace("BOUND", str(bound))) + "#" * exit_code  # Another size invalidates the .pyc.
        assert cell_project.run_test(test, model, compare, *arguments)[0].ret == exit_code


def test_units_that_fail_on_different_examples_add_up(cell_project):
    checks = f"{QUICK}units = 20\nrequire = {{ max_mae = BOUND, min_yield = 0.8 }}"
    assert cell_project.run_spec(checks.replace("BOUND", "2"), "exact")[0].ret == 0
    result, check = cell_project.run_spec(checks.replace("BOUND", "0.5"), "exact")
    assert (result.ret, check["limits"][0]["limit"]) == (1, "min_yield")


def test_compare_replays_released_examples(run_limits):
    limits = "max_mae=200, max_mae_regression=0.5"
    compare = "--sensor-compare=released.json"
    result, released = run_limits(limits, "exact", compare, "--sensor-first-release")
    assert result.ret == 0
    result, check = run_limits(limits, "exact", compare)
    assert result.ret == 0
    assert [example for example in released["examples"]["checked"] if example not in check["examples"]["checked"]] == []
    result, check = run_limits(limits, "wraps_at_150", compare)
    assert (result.ret, check["limits"][0]["limit"]) == (1, "max_mae_regression")


def test_compare_does_not_drop_regression_limit_if_released_test_had_bare_assert(cell_project):
    compare, test = "--sensor-compare=released.json", format_test("assert result.mae < 5")
    assert cell_project.run_test(test, "exact", compare, "--sensor-first-release")[0].ret == 0
    result, check = cell_project.run_test(format_test("result.require(max_mae_regression=0.1)"), "offset", compare)
    assert (result.ret, check["passed"]) == (1, False)


def test_report_of_comparison_serves_as_next_reference_with_same_examples(cell_project):
    checks = f"{QUICK}units = 3\nrequire = {{ max_mae = 200, max_precision_sd_regression = 0.1 }}"
    compare = "--sensor-compare=released.json"
    _, released = cell_project.run_spec(checks, "exact", compare, "--sensor-first-release")
    cell_project.run_model("offset", compare)
    (cell_project.pytester.path / "report.json").replace(cell_project.pytester.path / "released.json")
    result, check = cell_project.run_model("offset", compare)
    assert (result.ret, check["examples"]["checked"]) == (0, released["examples"]["checked"])


def test_compare_replays_operator_that_test_defines(cell_project):
    operator = "Operator(name='hum', summary='', apply=lambda channel, level, _: channel.values + level)"
    source = f"from pytest_sensorrobust.plugin_api import Operator\nhum = {operator}\n"
    source += format_test("result.require(max_mae_regression=0.1)", "perturbations({hum: (0, 1)})")
    compare = "--sensor-compare=released.json"
    assert cell_project.run_test(source, "exact", compare, "--sensor-first-release")[0].ret == 0
    assert [cell_project.run_model(model, "test_cell.py", compare)[0].ret for model in ("exact", "offset")] == [0, 1]


def test_profiles_with_equal_hashes_are_both_evaluated():
    assert hash(Profile({"T": [[60, -1]]})) == hash(Profile({"T": [[60, -2]]}))
    assert len({compute_example_key(Profile({"T": [[60, value]]}), ()) for value in (-1, -2)}) == 2


def test_example_on_which_no_model_can_be_recalibrated_is_skipped(cell_project):
    checks = f'{ANY_DAY}recalibrate = {{ using = "1h" }}\nrequire = {{ max_mae = 0.01 }}'
    result, check = cell_project.run_spec(checks, "offset")
    assert (result.ret, check["examples"]["skipped"]["max_mae"] > 0) == (0, True)
    assert cell_project.run_model("wraps_at_150")[0].ret == 1


def test_relative_limit_skips_constant_output_if_default_profile_is_clean_air(cell_project):
    checks = f"{QUICK}perturb.multiplicative_drift = [0, 0.01]\nrequire = {{ max_peak_deviation = 2.01 }}"
    sensor_table = '[sensor]\nkind = "datasheet"\nstep = "1min"\ntarget = "CO"\nprofile = { CO = [["1h", 0]] }\n'
    cell_project.write_spec(checks, f"{sensor_table}channel.reading.sensitivity.CO = 1")
    assert cell_project.run_model("exact")[0].ret == 0
    result, _ = cell_project.run_model("always_zero")
    result.stdout.fnmatch_lines(["The output of models:always_zero is constant*"])


def test_bare_assert_needs_coverage_under_its_profile(cell_project):
    source = (
        "from pytest_sensorrobust import load_model\n"
        "@pytest.fixture\ndef sensor_model():\n    return load_model(lambda rows: rows[:, -1, 0], window=21)\n"
        "@pytest.mark.parametrize('minutes', [30, 100])\ndef test_mae(sensor_bench, minutes):\n"
        "    assert sensor_bench.evaluate(profile={'CO': [[60 * minutes, 0, 9]]}).mae < 1\n"
    )
    cell_project.run_test(source, "exact")
    result = cell_project.pytester.runpytest("test_cell.py")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*coverage is 0.3333*"])


def test_compare_rejects_report_of_other_ranges(cell_project):
    checks, compare = f"{QUICK}require = {{ max_mae_regression = 0.5 }}", "--sensor-compare=released.json"
    assert cell_project.run_spec(checks, "exact", compare, "--sensor-first-release")[0].ret == 0
    result, _ = cell_project.run_spec(checks.replace("200", "400"), "exact", compare)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*made with other `profiles` or `perturb`*"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f'{ANY_DAY}profile = {{ CO = [["1h", 0]] }}', "`profile` or `profiles`, got both"),
        (ANY_DAY.replace("profiles =", "profile ="), "write `profiles`"),
        (f"{ANY_DAY}fuzz = 0", "generates no example"),
        (f"{ANY_DAY}budget = 10", "does not apply to `profiles`"),
        (ANY_DAY.replace("CO", "NO"), "Unknown quantity 'NO'"),
        (ANY_DAY.replace("[0,", "[-1,"), "at least 0, got CO = -1"),
        (ANY_DAY.replace('"2h"', '"9999d"'), "1 to 2,000,000 rows"),
        (ANY_DAY.replace('"2min"', '"1s"'), "at least the sensor's time step, got 1s and 1min"),
    ],
)
def test_invalid_generated_check_is_rejected(cell_project, keys, message):
    cell_project.write_spec(f"{keys}\nrequire = {{ max_mae = 1 }}")
    result = cell_project.pytester.runpytest("--sensor-model=models:exact")
    assert result.ret != 0
    assert message in result.stdout.str()


def test_notebook_skips_undefined_limit_and_fails_if_none_checks_it(cell_project):
    cell_project.write_spec("[check.clean]\nrequire = { max_mae = 1 }")
    script = cell_project.pytester.makepyfile(
        notebook="""
        from hypothesis import given, settings
        from pytest_sensorrobust import Bench, load_sensor
        from pytest_sensorrobust.strategies import profiles

        bench = Bench(lambda rows: rows[:, 0], load_sensor("cell.sensor.toml"))

        @settings(derandomize=True, deadline=None, max_examples=20)
        @given(profile=profiles({"CO": (0, 200)}, duration="2h"))
        def check_alarm(above, profile):
            bench.evaluate(profile=profile).require(alarm={"above": above}, max_missed_events=0)

        @settings(derandomize=True, deadline=None, max_examples=20)
        @given(profile=profiles({"CO": (0, 200)}, duration="2h"))
        def check_second_limit(profile):
            result = bench.evaluate(profile=profile)
            result.require(alarm={"above": 50}, max_missed_events=0)
            assert result.targets.any()

        check_alarm(50)
        try:
            check_second_limit()
        except AssertionError:
            print("passed")
        check_alarm(500)
        """
    )
    result = cell_project.pytester.runpython(script)
    assert (result.ret, result.outlines[0]) == (1, "passed")
    assert "generated examples checked max_missed_events" in result.stderr.str()


def test_notebook_fails_if_operator_never_has_an_effect(cell_project):
    cell_project.write_spec("[check.clean]\nrequire = { max_mae = 1 }")
    script = cell_project.pytester.makepyfile(
        notebook="""
        from hypothesis import given, settings
        from pytest_sensorrobust import Bench, load_sensor
        from pytest_sensorrobust.strategies import perturbations, profiles

        bench = Bench(lambda rows: rows[:, 0], load_sensor("cell.sensor.toml"))
        late_fault = {"stuck_channel": {"range": (0, 1), "value": 4095, "start": "3h"}}

        @settings(derandomize=True, deadline=None)
        @given(profile=profiles({"CO": (0, 200)}, duration="2h"), faults=perturbations(late_fault))
        def check_error(profile, faults):
            bench.evaluate(*faults, profile=profile).require(max_mae=1)

        check_error()
        """
    )
    result = cell_project.pytester.runpython(script)
    assert (result.ret, "generated examples checked stuck_channel" in result.stderr.str()) == (1, True)
