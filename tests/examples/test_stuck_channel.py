import runpy


def test_silent_model_fails_and_flagging_model_passes(copy_example, pytester):
    runpy.run_path(copy_example("stuck_channel") / "simulate_log.py")
    result = pytester.runpytest("--sensor-model=models:predict_silently")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*p95_error is 46.8*", "*interval_coverage is 0.52*"])
    result = pytester.runpytest()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*availability *0.5 *>= 0.4*"])
