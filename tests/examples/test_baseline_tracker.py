import re


def test_unfiltered_tracker_fails_on_spikes_and_median_tracker_passes(copy_example, pytester):
    copy_example("baseline_tracker")
    result = pytester.runpytest_subprocess("--sensor-model=tracker:Tracker", "--hypothesis-seed=0")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*breaks max_mean_deviation = 0.01 at spikes(*), additive_drift(0.0, *"])
    pytester.runpytest_subprocess("--hypothesis-seed=0").assert_outcomes(passed=2)


def test_readme_sample_shrinks_median_tracker_failure_to_burst_of_three(copy_example, pytester):
    example_directory = copy_example("baseline_tracker")
    readme = (example_directory / "README.md").read_text(encoding="utf-8")
    (sample,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    with (example_directory / "test_tracker.py").open("a", encoding="utf-8") as test_file:
        test_file.write(sample)
    result = pytester.runpytest_subprocess("-k", "spike_bursts", "--hypothesis-seed=0")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*MendedTracker breaks max_mean_deviation = 0.01 at spikes(*, burst=3)*"])
