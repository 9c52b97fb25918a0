import re
import shutil
import sys


def test_retraining_halves_worst_mae_and_passes_generated_and_builtin_checks(
    copy_example, pytester, reference_lstm, monkeypatch, tmp_path
):
    shutil.copytree(copy_example("any_day"), tmp_path / "any_day")
    shutil.copytree(reference_lstm.parent, tmp_path / "ozone")
    monkeypatch.chdir(tmp_path / "any_day")

    result = pytester.runpytest("--sensor-model=../ozone/lstm.pt")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*lstm.pt breaks max_mae = 20 ppb at clean under O3 *"])

    assert pytester.run(sys.executable, "retrain.py").ret == 0
    pytester.runpytest().assert_outcomes(passed=1)

    result = pytester.run(sys.executable, "compare.py", "../ozone/lstm.pt", "retrained.pt")
    original_mae, retrained_mae = map(float, re.findall(r": 100 profiles, .* worst MAE (\S+)", result.stdout.str()))
    assert retrained_mae <= original_mae / 2

    (tmp_path / "any_day" / "any_day.sensor.toml").unlink()
    result = pytester.runpytest("--sensor-model=retrained.pt")
    result.assert_outcomes(passed=7)
    result.stdout.fnmatch_lines(["*spec builtin*"])
