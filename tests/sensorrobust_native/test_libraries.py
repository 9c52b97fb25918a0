import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

ROWS = np.array([[1, 2], [3, 4], [5, 6], [7, 8], [9, 0]], np.float32)
# `reset` deliberately does not clear `calls`.
RUNNING_SUM = "static float sum, calls; void reset(void) { sum = 0; }", "out[0] = (sum += in[0]) + 100 * calls++;"


@pytest.fixture
def build_library(tmp_path):
    def compile_source(*fragments, function="predict"):
        *declarations, body = fragments
        source = ["#include <stdio.h>", "#include <stdlib.h>", *declarations]
        source.append(f"void {function}(const float *in, float *out) {{ {body} }}")
        (tmp_path / "model.c").write_text("\n".join(source))
        subprocess.run(["cc", "-shared", "-fPIC", "model.c", "-o", "model.so"], cwd=tmp_path, check=True)
        return tmp_path / "model.so"

    return compile_source


def test_library_stdout_does_not_affect_predictions(build_library, make_recording_bench):
    bench = make_recording_bench(
        build_library('out[0] = 10 * in[0] + in[1]; puts("ppb"); fflush(stdout);'), ROWS, range(5), trust=True
    )
    assert bench.evaluate().predictions.tolist() == [12, 34, 56, 78, 90]
    assert bench.evaluate(additive_drift(0.5)).predictions.tolist() == [56, 78, 100, 122, 134]


def test_rebuilt_library_is_reloaded(build_library):
    original = load_model(build_library("out[0] = in[0];"), trust=True).predictor
    rebuilt = load_model(build_library("out[0] = in[1];"), trust=True).predictor
    assert (original.predict(ROWS)[0], rebuilt.predict(ROWS)[0]) == (1, 2)


@pytest.mark.parametrize(("layout", "expected"), [("features last", [2, 4, 6, 8]), ("features first", [3, 5, 7, 9])])
def test_window_is_flattened_in_layout_order(layout, expected, build_library, make_recording_bench):
    bench = make_recording_bench(build_library("out[0] = in[1];"), ROWS, range(5), trust=True, window=2, layout=layout)
    assert bench.evaluate().predictions.tolist() == expected


def test_two_outputs_are_detected(build_library, make_recording_bench):
    bench = make_recording_bench(build_library("out[0] = in[1]; out[1] = -in[0];"), ROWS, ROWS, trust=True)
    np.testing.assert_array_equal(bench.evaluate().predictions, ROWS[:, ::-1] * [1, -1])


def test_function_and_outputs_options_configure_classifier(build_library, make_recording_bench):
    path, labels = build_library("out[0] = in[0]; out[1] = in[1];", function="classify"), ["b", "b", "b", "b", "a"]
    with pytest.raises(SensorRobustError, match=r"does not export `void predict\(.*`function`"):
        load_model(path, trust=True)
    options = {"trust": True, "function": "classify", "classes": ["a", "b"]}
    with pytest.raises(SensorRobustError, match=r"writes more than 1 output.*`outputs`"):
        make_recording_bench(path, ROWS, labels, {"task": "classification"}, **options, outputs=1).evaluate()
    bench = make_recording_bench(path, ROWS, labels, {"task": "classification"}, **options, outputs=2)
    assert bench.evaluate().predictions.tolist() == labels


def test_unwritten_output_is_not_finite(build_library, make_recording_bench):
    with pytest.raises(SensorRobustError, match="2 of 5 predictions are not finite"):
        make_recording_bench(build_library("if (in[0] < 6) out[0] = in[0];"), ROWS, range(5), trust=True).evaluate()


def test_function_with_return_value_is_rejected_until_wrapped(build_library, make_recording_bench):
    path = build_library("float value(const float *in) { return in[0]; }", "out[0] = value(in);")
    with pytest.raises(SensorRobustError, match=r"writes no output.*wrap it as `void predict"):
        make_recording_bench(path, ROWS, range(5), trust=True, function="value").evaluate()
    assert make_recording_bench(path, ROWS, range(5), trust=True).evaluate().predictions.tolist() == [1, 3, 5, 7, 9]


def test_stateful_library_needs_full_window(build_library, make_recording_bench):
    path = build_library(*RUNNING_SUM)
    with pytest.raises(SensorRobustError, match='set window = "full"'):
        make_recording_bench(path, ROWS, range(5), trust=True).evaluate()
    bench = make_recording_bench(path, ROWS, range(5), trust=True, window="full")
    assert bench.evaluate().predictions.tolist() == [1, 104, 209, 316, 425]


def test_threads_share_no_state(build_library):
    predictor = load_model(build_library(*RUNNING_SUM), trust=True, window="full").predictor
    with ThreadPoolExecutor(3) as pool:
        for actual in pool.map(predictor.predict, [np.ones((1, 20_000, 2), np.float32)] * 9):
            np.testing.assert_array_equal(actual[0, :, 0], 101 * np.arange(20_000) + 1)


def test_reset_is_called_before_each_window(build_library, make_recording_bench):
    path = build_library("static float sum; void reset(void) { sum = 0; }", "sum += in[0]; out[0] = sum += in[2];")
    bench = make_recording_bench(path, ROWS, range(5), trust=True, window=2)
    assert bench.evaluate().predictions.tolist() == [4, 8, 12, 16]


def test_untrusted_resetless_and_invalid_libraries_are_rejected(build_library, tmp_path):
    path = build_library(f'__attribute__((constructor)) void start(void) {{ fopen("{tmp_path}/marker", "w"); }}', "")
    with pytest.raises(SensorRobustError, match=r"a shared library, which can run code.*trust=True"):
        load_model(path)
    assert not (tmp_path / "marker").exists()
    with pytest.raises(SensorRobustError, match=r"does not export `void reset\(void\)`"):
        load_model(path, trust=True, window="full")
    path.write_bytes(b"built for a microcontroller")
    with pytest.raises(SensorRobustError, match=r"cannot be loaded.*Build it for this machine"):
        load_model(path, trust=True)


@pytest.mark.parametrize(("statement", "cause"), [("*(volatile int *)0 = 1", "SIGSEGV"), ("exit(0)", "exit(0)")])
def test_crash_under_drift_fails_run_and_replaces_report(statement, cause, build_library, pytester):
    shutil.copy(build_library(f"if (in[0] > 20) {statement}; out[0] = in[0];"), pytester.path)
    (pytester.path / "log.csv").write_text("a,co\n1,1\n5,5\n9,9\n")
    spec = """
        model = {{ path = "model.so", trust = true }}
        sensor = {{ kind = "recording", path = "log.csv", channels = ["a"], target = "co" }}
        check.drift = {{ perturb.additive_drift = [0, {}], require.max_mae = 100 }}"""
    for level, exit_code, verdict in ((1, 0, "Sensor gate passed"), (2, 1, f"model.so crashed ({cause})")):
        (pytester.path / "co.sensor.toml").write_text(spec.format(level))
        assert pytester.runpytest("--sensor-html=report.html").ret == exit_code
        page = (pytester.path / "report.html").read_text(encoding="utf-8")
        assert verdict in page
    assert "Sensor gate passed" not in page


@pytest.mark.parametrize("name", ["expf", "step"])
def test_library_symbol_takes_precedence_over_host_symbol(name, build_library, make_recording_bench):
    library = build_library(f"float {name}(float x) {{ return 1 + x; }}", f"out[0] = {name}(in[0]);")
    assert make_recording_bench(library, ROWS, range(5), trust=True).evaluate().predictions.tolist() == [2, 4, 6, 8, 10]


def test_mangled_reset_symbol_is_rejected(build_library):
    with pytest.raises(SensorRobustError, match=r'would never be called\. Add `extern "C"`'):
        load_model(build_library("void _Z5resetv(void) {}", "out[0] = in[0];"), trust=True)


@pytest.mark.parametrize("window", [None, 3, "full"])
def test_state_carries_over_all_rows_of_each_evaluation(window, build_library, make_recording_bench):
    path = build_library("static int calls; void reset(void) {}", "out[0] = in[0] + (++calls > 55000);")
    rows = np.arange(60_000, dtype=np.float32)[:, None] % 8
    bench = make_recording_bench(path, rows, rows[:, 0], trust=True, window=window)
    expected = rows[: -2 if window == 3 else None, 0].copy()
    expected[55_000:] += 1
    np.testing.assert_array_equal(bench.evaluate().predictions, expected)
    np.testing.assert_array_equal(bench.evaluate(additive_drift(1)).predictions, expected + 7)


def test_reset_is_called_once_for_a_long_segment(build_library):
    path = build_library("static float sum = 5; void reset(void) { sum = 0; }", "out[0] = sum += in[0];")
    actual = load_model(path, trust=True, window="full").predictor.predict(np.ones((1, 60_000, 1), np.float32))
    np.testing.assert_array_equal(actual[0, :, 0], np.arange(1, 60_001))


def test_thread_started_on_load_is_running_in_every_evaluation(build_library, make_recording_bench):
    declarations = """
        #include <pthread.h>
        #include <unistd.h>
        static _Atomic int request_count, response_count;
        static void *serve(void *unused) { for (;;) { response_count = request_count; usleep(50); } }
        __attribute__((constructor)) static void start(void) { pthread_t id; pthread_create(&id, 0, serve, 0); }"""
    body = """
        request_count++;
        for (int retry = 0; retry < 5000 && response_count != request_count; retry++) usleep(200);
        if (response_count != request_count) abort();
        out[0] = in[0];"""
    bench = make_recording_bench(build_library(declarations, body), ROWS, range(5), trust=True)
    assert bench.evaluate().predictions.tolist() == [1, 3, 5, 7, 9]
    assert bench.evaluate(additive_drift(0.5)).predictions.tolist() == [5, 7, 9, 11, 13]


def test_exit_on_load_is_reported(build_library):
    with pytest.raises(SensorRobustError, match=r"crashed \(exit\(0\)\)"):
        load_model(build_library("__attribute__((constructor)) static void start(void) { exit(0); }", ""), trust=True)


def test_predictor_recovers_after_a_crash(build_library):
    predictor = load_model(build_library("if (in[0] > 8) abort(); out[0] = in[1];"), trust=True).predictor
    with pytest.raises(SensorRobustError, match="SIGABRT"):
        predictor.predict(ROWS)
    assert predictor.predict(ROWS[:2]).tolist() == [[2], [4]]


@pytest.mark.parametrize("window", [None, 1, "full"])
@pytest.mark.parametrize("flagged_statement", ["", 'out[1] = __builtin_nanf("");'])
def test_flagged_first_row_may_leave_outputs_unwritten(flagged_statement, window, build_library, make_recording_bench):
    path = build_library(
        "void reset(void) {}",
        f"""out[0] = in[0] < 2; if (out[0]) {{ {flagged_statement} return; }}
        out[1] = in[0]; out[2] = in[0] - 1; out[3] = in[0] + 2;""",
    )
    roles = ["fault", "prediction", "lower", "upper"]
    result = make_recording_bench(
        path, ROWS, [0, 3, 6, 10, 9], trust=True, window=window, output_roles=roles
    ).evaluate()
    assert (result.availability, result.mae, result.interval_coverage, result.interval_width) == (0.8, 1, 0.75, 3)


def test_output_count_is_detected_while_every_row_is_flagged(build_library):
    path = build_library("out[0] = in[0] < 2; if (!out[0]) out[1] = in[0];")
    predictor = load_model(path, trust=True, output_roles=["fault", "prediction"]).predictor
    np.testing.assert_array_equal(predictor.predict(ROWS[:1]), [[1, np.nan]])
    assert predictor.predict(ROWS[1:2]).tolist() == [[0, 3]]


def test_scores_and_fault_follow_output_roles(build_library, make_recording_bench):
    path = build_library("out[2] = in[1] == 0; if (!out[2]) { out[0] = in[0] / 10; out[1] = 1 - out[0]; }")
    options = {"trust": True, "output_roles": ["probabilities", "fault"], "classes": ["a", "b"]}
    result = make_recording_bench(path, ROWS, list("bbaaa"), {"task": "classification"}, **options).evaluate()
    assert (result.availability, result.log_loss) == pytest.approx((0.8, -np.log([0.9, 0.7, 0.5, 0.7]).mean()))
