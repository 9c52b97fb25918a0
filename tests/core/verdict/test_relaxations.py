"""Two versions of a spec's check, compared without pytest's run."""

from pathlib import Path

import msgspec
import pytest

from pytest_sensorrobust._bench.check_definitions import describe_check
from pytest_sensorrobust._bench.spec import read_spec
from pytest_sensorrobust._types.check_definition import CheckDefinition
from pytest_sensorrobust._verdict.relaxations import compare_definitions
from pytest_sensorrobust._verdict.relaxed_limits import DEFAULT_BOUNDS
from pytest_sensorrobust._verdict.stored_values import format_stored_value

MAE = "require.max_mae = 5"
DRIFT = f"{MAE}; perturb.additive_drift = "
NOISE = "perturb.multiplicative_drift = [0, 1]"
GAIN = "perturb.multiplicative_drift = 1"
PER_CHANNEL = DRIFT + "{{ levels = [0, 1], per_channel = true, channels = '{}' }}"
PROFILES = MAE + "; profiles = {{ ranges = {{ CO = [0, {}] }}, duration = '{}' }}"
ALARM = "require.max_missed_events = 0; alarm = "


@pytest.fixture
def compare_checks(tmp_path, make_bench):
    """A function that takes the keys of two checks, separated by "; ". The sensor has the channels a, b and c."""
    evaluator = make_bench(lambda x: x[:, :2], [[row] * 3 for row in range(4)], [[0, 1], [1, 2]] * 2)._evaluator

    def describe_keys(keys):
        path = tmp_path / "spec.toml"
        path.write_text("[check.c]\n" + keys.replace("; ", "\n"))
        return describe_check(read_spec(path).checks[0], evaluator)

    def compare_keys(old_keys, new_keys):
        old = msgspec.json.decode(msgspec.json.encode(describe_keys(old_keys)), type=CheckDefinition)
        return compare_definitions(old, describe_keys(new_keys))

    return compare_keys


ORDERED_CHANGES = [
    (MAE, "require.max_mae = 50", "max_mae was raised from 5 to 50"),
    ("require.min_r2 = 0.9", "require.min_r2 = 0.5", "min_r2 was lowered from 0.9 to 0.5"),
    (f"{MAE}; require.max_rmse = 7", MAE, "max_rmse was removed (it was 7)"),
    ("require.max_mae = { CO = 1, NO2 = 2 }", "require.max_mae.CO = 1", "max_mae.NO2 was removed (it was 2)"),
    ("require.max_mae.CO = 1", "require.max_mae.CO = 2", "max_mae.CO was raised from 1 to 2"),
    (MAE, "require.max_mae.CO = 5", "max_mae.NO2 was removed (it was 5)"),
    ("require.max_mae = { CO = 5, NO2 = 2 }", MAE, "max_mae.NO2 was raised from 2 to 5"),
    (MAE, f"{MAE}; require.min_yield = 0.9", "min_yield was lowered from 1 to 0.9"),
    (MAE, f"{MAE}; require.min_coverage = 0.5", "min_coverage was lowered from its default 0.75 to 0.5"),
    (MAE, f"{MAE}; require.min_coverage.CO = 0.5", "min_coverage.CO was lowered from its default 0.75 to 0.5"),
    (f"{MAE}; require.min_coverage = 0.9", MAE, "min_coverage was lowered from 0.9 to its default 0.75"),
    (
        "preset = 'cen-o3-class1'",
        "preset = 'cen-o3-class1'; require.min_coverage = 0.8",
        "min_coverage was lowered from its default 0.9 to 0.8",
    ),
    ("preset = 'epa-o3'", "preset = 'epa-o3'; require.min_rows = 9", "min_rows was lowered from its default 540 to 9"),
    (
        "preset = 'cen-o3-class1'",
        "preset = 'cen-o3-class2'",
        "`preset` was changed from cen-o3-class1 to cen-o3-class2",
    ),
    (f"{MAE}; preset = 'epa-o3'", f"{MAE}; average = '60min'", "the preset epa-o3 was removed"),
    (
        DRIFT + "{ range = [-0.5, 0.5], steps = 25 }",
        DRIFT + "[0, 0.5]",
        "additive_drift was narrowed from [-0.5, 0.5] to [0, 0.5]",
    ),
    (f"{DRIFT}[-1, 1]; {NOISE}", f"{DRIFT}[0, 1]; {NOISE}", "additive_drift was narrowed from [-1, 1] to [0, 1]"),
    (DRIFT + "[0, 1]", MAE, "additive_drift was removed (it was [0, 1])"),
    (f"{DRIFT}[0, 1]; {NOISE}", MAE + f"; {NOISE}; budget = 44", "additive_drift was removed (it was [0, 1])"),
    (f"{DRIFT}{{ levels = [0, 1] }}; {GAIN}", f"{MAE}; {GAIN}", "additive_drift was removed (it was the levels 0, 1)"),
    (DRIFT + "{ levels = [1, 2, 3] }", DRIFT + "1", "additive_drift no longer includes the levels 2, 3"),
    (
        DRIFT + "[0, 1]",
        DRIFT + "{ levels = [0, 1] }",
        "additive_drift was changed from 13 steps in [0, 1] to the levels 0, 1",
    ),
    (DRIFT + "[-1, 1]", DRIFT + "{ range = [-1, 1], steps = 3 }", "`steps` of additive_drift was lowered from 13 to 3"),
    (f"{DRIFT}[0, 1]; {NOISE}", f"{DRIFT}[0, 1]; {NOISE}; budget = 8", "`budget` was lowered from 44 to 8"),
    (DRIFT + "[0, 1]; fuzz = 9", DRIFT + "[0, 1]", "`fuzz` was lowered from 9 to 0"),
    (PER_CHANNEL.format("*"), PER_CHANNEL.format("[ab]"), "additive_drift no longer acts on c"),
    (PER_CHANNEL.format("*"), DRIFT + "{ levels = [0, 1] }", "`per_channel` of additive_drift was removed"),
    (f"{MAE}; units = 20", f"{MAE}; units = 2", "`units` was lowered from 20 to 2"),
    (f"{MAE}; lifetime = '90d'", f"{MAE}; lifetime = '12h'", "`lifetime` was shortened from 90d to 12h"),
    (f"{MAE}; by = 'month'", MAE, "`by` was removed (it was month)"),
    (f"{MAE}; by = '30d'", f"{MAE}; by = '60d'", "`by` was changed from 30d to 60d"),
    (f"{MAE}; by.RH = [0, 5, 9]", f"{MAE}; by.RH = [0, 9]", "`by` was changed from RH = [0, 5, 9] to RH = [0, 9]"),
    (f"{MAE}; skip_units = 'x'", f"{MAE}; skip_units = ['y', 'x']", "`skip_units` now includes y"),
    (PROFILES.format(9, "1h"), PROFILES.format(4, "1h"), "profiles.ranges.CO was narrowed from [0, 9] to [0, 4]"),
    (PROFILES.format(9, "2h"), PROFILES.format(9, "1h"), "`profiles.duration` was shortened from 2h to 1h"),
    (PROFILES.format(9, "1h"), PROFILES.format(9, "1h") + "; fuzz = 5", "`fuzz` was lowered from 100 to 5"),
    (f"{MAE}; {ALARM}{{ above = 5 }}", MAE, "max_missed_events was removed (it was 0)"),
]


@pytest.mark.parametrize(("strict_keys", "loose_keys", "expected"), ORDERED_CHANGES)
def test_relaxation_is_listed_and_its_reverse_is_not(compare_checks, strict_keys, loose_keys, expected):
    assert compare_checks(strict_keys, loose_keys) == [expected]
    assert compare_checks(loose_keys, strict_keys) == []
    assert compare_checks(strict_keys, strict_keys) == compare_checks(loose_keys, loose_keys) == []


@pytest.mark.parametrize(
    ("old_keys", "new_keys", "expected"),
    [
        (MAE, f"{MAE}; average = '1h'", "`average` was changed from none to 1h"),
        (MAE, f"{MAE}; lifetime = '1d'", "`lifetime` was changed from none to 1d"),
        ("preset = 'epa-so2'", "preset = 'epa-no2'", "`preset` was changed from epa-so2 to epa-no2"),
        (DRIFT + "1", f"{DRIFT}1; {GAIN}", "multiplicative_drift was changed from none to 1"),
        (DRIFT + "{ levels = 1, channels = '[ab]' }", DRIFT + "1", "additive_drift was changed to act on c too"),
        (
            DRIFT + "{ levels.a = 1 }",
            DRIFT + "{ levels = { a = 1, b = 1 } }",
            "additive_drift was changed from { a = 1 } to { a = 1, b = 1 }",
        ),
        (
            DRIFT + "{ levels = [0, 0.05, 0.1] }",
            DRIFT + "{ range = [0, 0.3], steps = 3 }",
            "additive_drift no longer includes the levels 0.05, 0.1",
        ),
        (
            DRIFT + "[0, 1]",
            DRIFT + "[-1, 1]",
            "additive_drift was changed from 13 steps in [0, 1] to 13 steps in [-1, 1]",
        ),
        (
            DRIFT + "[0, 1]",
            DRIFT + "{ range = [0, 1], timed = true }; fuzz = 1",
            "the points were changed from a grid to 1 generated example",
        ),
        (DRIFT + "[0, 1]", DRIFT + "[0, 1]; budget = 99", "the points were changed from a grid to a search"),
        (MAE, PROFILES.format(9, "1h"), "`profiles` was added, which replaces the sensor's own data"),
        (DRIFT + "[0, 2]", DRIFT + "[1, 3]", "additive_drift was changed from [0, 2] to [1, 3]"),
        (
            DRIFT + "1",
            DRIFT + "{ levels = 1, shape = 'ramp' }",
            '`shape` of additive_drift was changed from none to "ramp"',
        ),
        (
            DRIFT + "{ levels.a = 2 }",
            DRIFT + "{ levels.a = 1 }",
            "additive_drift was changed from { a = 2 } to { a = 1 }",
        ),
        (
            ALARM + "{ above = 5 }",
            ALARM + "{ above = 5, grace = 60 }",
            "`alarm` was changed from { above = 5, at = 5 } to { above = 5, at = 5, grace = 60 }",
        ),
        (
            f"{MAE}; recalibrate = {{ every = '9d', using = '1d' }}",
            f"{MAE}; recalibrate = {{ every = ['3d', '9d'], using = '1d' }}",
            '`recalibrate` was changed from { fit = "line", using = 1d, every = 9d } '
            'to { fit = "line", using = 1d, every = 9d or 3d }',
        ),
    ],
)
def test_change_without_a_direction_is_listed_both_ways(compare_checks, old_keys, new_keys, expected):
    assert compare_checks(old_keys, new_keys) == [expected]
    assert compare_checks(new_keys, old_keys)


def test_added_profile_is_listed(compare_checks):
    (text,) = compare_checks(MAE, f"{MAE}; profile.CO = [['1h', 5]]")
    assert text.startswith("`profile` was changed from none to ")


def test_listed_levels_replace_steps_only_without_fuzz(compare_checks):
    old_keys, new_keys = DRIFT + "{ range = [0, 2], steps = 3 }", DRIFT + "{ levels = [0, 1, 2] }"
    assert compare_checks(old_keys, new_keys) == []
    fuzz_keys = "; perturb.noise = { range = [0, 1], steps = 2 }; fuzz = 9"
    assert compare_checks(old_keys + fuzz_keys, new_keys + fuzz_keys) == [
        "additive_drift was changed from 3 steps in [0, 2] to the levels 0, 1, 2"
    ]


@pytest.mark.parametrize(
    ("old_keys", "new_keys"),
    [
        (MAE, "require.max_mae = { CO = 5, NO2 = 5 }"),
        (MAE, f"{MAE}; require.min_coverage = 0.75"),
        (f"{MAE}; by = '1d'; lifetime = '2d'", f"{MAE}; by = ['24h']; lifetime = 172800"),
        (MAE, f"{DRIFT}[-1, 1]; {NOISE}"),
        (DRIFT + "1", DRIFT + "{ levels = [1], channels = '*' }"),
        (DRIFT + "{ range = [-1, 2], steps = 3 }", DRIFT + "{ range = [-1, 2], steps = 7 }"),
        (DRIFT + "{ range = [-1, 1], steps = 2 }", DRIFT + "{ range = [-1, 2], steps = 4 }"),
        (ALARM + "{ above = 5, hold = 60 }", ALARM + "{ at = 5.0, above = 5, hold = '1min' }"),
    ],
)
def test_equivalent_or_wider_check_lists_nothing(compare_checks, old_keys, new_keys):
    assert compare_checks(old_keys, new_keys) == []


def test_explicit_limit_that_replaces_a_data_dependent_default_is_listed(compare_checks, monkeypatch):
    monkeypatch.setitem(DEFAULT_BOUNDS, "max_rmse", None)
    assert compare_checks(MAE, f"{MAE}; require.max_rmse = 9") == ["max_rmse was changed from its default to 9"]
    assert compare_checks(MAE, "require.max_mae = 4") == []


def test_stored_text_has_no_directory_and_no_address():
    value = {"path": Path("/srv/x/a.csv"), "text": r"C:\x\b.csv", "fit": sorted, "state": object(), "set": {2, 1.0}}
    assert (
        format_stored_value(value) == '{ fit = sorted, path = "a.csv", set = [1, 2], state = object, text = "b.csv" }'
    )
