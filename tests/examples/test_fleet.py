import runpy


def test_uncalibrated_fleet_fails_and_calibrated_fleet_passes(copy_example, pytester):
    runpy.run_path(copy_example("fleet") / "simulate_fleet.py")
    result = pytester.runpytest("--sensor-spec=uncalibrated.toml", "-k", "uncalibrated")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*0 of 12 units pass*", "*cell_nA 98%*"])
    pytester.runpytest().assert_outcomes(passed=3)
