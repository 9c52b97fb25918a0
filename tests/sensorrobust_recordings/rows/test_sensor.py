"""Column roles, multiple files, training data, baselines and exposures."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pytest_sensorrobust import Bench, SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift, site_blocking

DAILY_CSV = "day,a,b,y,site\n2024-01-01,1,10,2,x\n2024-01-02,3,30,6,x\n2024-01-03,8,20,16,z\n2024-01-04,20,40,40,z\n"


def test_glob_keeps_file_order_and_covariates_follow_channels(load_recording):
    sensor = load_recording("T,r2,r10,r1,y\n1,2,3,4,5\n", channels="r*", covariates="T", target="y", target_unit="ppb")
    features = sensor.features(sensor.read({}))
    assert features.names == ("r2", "r10", "r1", "T")
    assert features.values.tolist() == [[2, 3, 4, 1]]
    assert (sensor.truth.names, sensor.truth.target_unit) == (("y",), "ppb")


def test_recording_without_target_is_unlabelled(load_recording):
    truth = load_recording(DAILY_CSV).truth
    assert (truth.names, truth.targets, truth.time) == ((), None, None)


@pytest.mark.parametrize("options", [{"channels": ["a", "y"]}, {"channels": "?"}, {"covariates": "Y"}])
def test_target_among_inputs_is_rejected(get_error_message, options):
    assert "which leaks the target to the model" in get_error_message(DAILY_CSV, target="y", **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chanels": "a"}, "Did you mean 'channels'?"),
        ({"channels": []}, "requires `channels`"),
        ({"channels": "r*"}, "Unknown column 'r*'"),
        ({"covariates": "a"}, "in both `channels` and `covariates`"),
        ({"target": "site"}, 'task = "classification"'),
        ({"data": pd.DataFrame()}, "either `path`"),
        ({"max_gap": 5}, "`max_gap` requires `time`"),
        ({"time": "day", "max_gap": "soon"}, "`max_gap` is 'soon'"),
        ({"time": "day", "max_gap": 0}, "`max_gap` is 0"),
        ({"time": "day", "utc_offset": "Atlantis"}, "`utc_offset` is 'Atlantis'"),
        ({"encoding": "morse"}, "Unknown `encoding`"),
        ({"skip_lines": "("}, "must be a valid regular expression, got '('"),
        ({"skip_lines": "x*"}, "matches every line"),
        ({"missing": [1, 3, 8, 20]}, "The channel 'a' has no value"),
        ({"trained_on": "old*.csv"}, "matches no file"),
        ({"trained_on": "."}, "must name files, got the directory"),
        ({"trained_on": "log.csv", "trained_until": 1}, "mutually exclusive"),
        ({"trained_until": date(2024, 1, 2)}, "requires `time`"),
        ({"time": "day", "trained_until": "01/02/2024"}, "must be a timestamp such as"),
        ({"time": "day", "trained_until": date(2025, 1, 1)}, "no rows to score"),
        ({"time": "day", "trained_until": date(2004, 1, 1)}, "no rows to train on"),
        ({"time": "day", "trained_until": datetime(2024, 1, 2, tzinfo=UTC)}, "set `utc_offset`"),
        ({"baseline": [1, 2]}, "for each of 1 channels"),
        ({"baseline": {"frist": 2}}, "Did you mean 'first'?"),
        ({"baseline": {"first": 0}}, "positive integer number of rows, got 0"),
        ({"baseline": float("nan")}, "finite number"),
    ],
)
def test_invalid_options_are_rejected(get_error_message, options, expected):
    assert expected in get_error_message(DAILY_CSV, **options)


@pytest.mark.parametrize("sentinel", [4294967295, 65535, -9999, -200, 9.9e37])
def test_sentinel_must_be_declared_missing_or_genuine(load_recording, get_error_message, sentinel):
    content = f"a\n600\n{sentinel}\n2000\n"
    assert "line 3, column 'a'" in get_error_message(content)
    assert load_recording(content, missing=sentinel).read({}).span.tolist() == [1400]
    assert load_recording(content, genuine=sentinel).read({}).values[1, 0] == sentinel


def test_channel_stuck_at_sentinel_is_rejected(get_error_message):
    assert "looks like a code for a missing value" in get_error_message("a\n4294967295\n4294967295\n")


def test_sentinel_near_other_values_is_a_reading(load_recording):
    assert load_recording("a\n20000\n64000\n65535\n").read({}).span.tolist() == [45535]


def test_files_may_differ_in_dialect_and_each_starts_a_segment(load_recording, write_file):
    write_file("logs/day10.csv", "y;A\n3;30,5\n")
    write_file("logs/day2.csv", "a,y\n10,1\n20,2\n")
    sensor = load_recording(path=["logs/*.csv", "logs/day2.csv"], target="y")
    assert sensor.read({}).values[:, 0].tolist() == [10, 20, 30.5]
    assert sensor.read({}).starts.tolist() == [0, 2]
    assert sensor.truth.columns["file"].tolist() == ["logs/day2.csv", "logs/day2.csv", "logs/day10.csv"]


def test_dated_files_are_sorted_by_time(load_recording, write_file):
    write_file("april.csv", "day,a\n2024-04-01,2\n")
    write_file("march.csv", "day,a\n2024-03-01,1\n")
    assert load_recording(path="*.csv", time="day").read({}).values.tolist() == [[1], [2]]


def test_overlapping_files_follow_duplicates_option(load_recording, get_error_message, write_file):
    write_file("1.csv", "day,a\n2024-01-01,1\n2024-01-02,2\n")
    write_file("2.csv", "day,a\n2024-01-02,3\n2024-01-03,4\n")
    assert "2.csv, line 2, column 'day': '2024-01-02' repeats the time of 1.csv, line 3" in get_error_message(
        path="*.csv", time="day"
    )
    for policy, expected, starts in (
        ("first", [1, 2, 4], [0]),
        ("last", [1, 3, 4], [0]),
        ("keep", [1, 2, 3, 4], [0]),
    ):
        signals = load_recording(path="*.csv", time="day", duplicates=policy).read({})
        assert (signals.values[:, 0].tolist(), signals.starts.tolist()) == (expected, starts)


def test_names_contain_no_absolute_path(load_recording, write_file, data_directory, monkeypatch):
    path = write_file("data/log.csv", DAILY_CSV)
    (data_directory / "specs").mkdir()
    monkeypatch.chdir(data_directory / "specs")
    sensor = load_recording(path=path)
    assert (sensor.name, sensor.truth.columns["file"][0]) == ("recording log.csv", "log.csv")


def test_every_column_is_available_for_grouping(load_recording):
    columns = load_recording(DAILY_CSV, target="y", time="day").truth.columns
    assert list(columns) == ["file", "day", "a", "b", "y", "site"]
    assert [columns[name][0] for name in columns] == ["log.csv", "2024-01-01", "1", "10", "2", "x"]
    assert "room" not in columns


@pytest.mark.parametrize("trained_until", [date(2024, 1, 3), datetime(2024, 1, 2, 12), "2024-01-03"])
def test_rows_before_trained_until_set_span_and_are_not_scored(load_recording, trained_until):
    sensor = load_recording(
        DAILY_CSV, target="y", covariates="b", time="day", trained_until=trained_until, baseline={"first": 1}
    )
    assert sensor.truth.is_training.tolist() == [True, True, False, False]
    assert sensor.read({}).span.tolist() == [2]
    training = sensor.training()
    assert training.features(training.read({})).values.tolist() == [[1, 10], [3, 30]]
    assert training.read({}).baseline.tolist() == [[1], [1]]
    assert training.truth.columns["site"].tolist() == ["x", "x"]
    assert (training.truth.is_training, training.training()) == (None, None)


def test_trained_until_is_local_time_unless_it_has_offset(load_recording):
    content = "t,a\n2024-01-01T10:00+02:00,1\n2024-01-01T11:00+02:00,2\n2024-01-01T12:00+02:00,3\n"
    for trained_until in (datetime(2024, 1, 1, 11), datetime(2024, 1, 1, 9, tzinfo=UTC)):
        assert load_recording(content, time="t", trained_until=trained_until).truth.is_training.tolist() == [
            True,
            False,
            False,
        ]


def test_path_glob_excludes_training_files(load_recording, write_file):
    write_file("batch1.csv", "a\n1\n4\n")
    write_file("batch2.csv", "a\n5\n50\n")
    sensor = load_recording(path="batch*.csv", trained_on="batch1.csv")
    assert sensor.read({}).values.tolist() == [[5], [50]]
    assert sensor.read({}).span.tolist() == [3]
    assert sensor.training().read({}).values.tolist() == [[1], [4]]
    assert {file.name for file in sensor.files} == {"batch1.csv", "batch2.csv"}


def test_training_data_in_path_is_rejected(get_error_message, write_file):
    write_file("train.csv", DAILY_CSV)
    assert "is also in `trained_on`" in get_error_message(path="train.csv", trained_on="./train.csv")
    assert "leaves no file to score" in get_error_message(path="*.csv", trained_on="train.csv")
    assert "is a copy of train.csv" in get_error_message(DAILY_CSV, trained_on="train.csv")
    message = get_error_message(
        DAILY_CSV.replace(",", ";") + "2024-01-05;1;1;1;x\n", trained_on="train.csv", time="day"
    )
    assert "4 rows to be scored are also in `trained_on`, the first at log.csv, line 2" in message


@pytest.mark.parametrize(
    ("decimals", "shared_count", "is_rejected"), [(6, 50, True), (6, 0, False), (0, 0, False), (1, 0, False)]
)
def test_leakage_without_time_is_distinguished_from_chance_matches(
    load_recording, get_error_message, data_directory, decimals, shared_count, is_rejected
):
    rows = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (1000, 2)).round(decimals), columns=["a", "b"])
    rows[: 500 + shared_count].to_csv(data_directory / "train.csv")
    options = {"data": rows[500:], "channels": ["a", "b"], "trained_on": "train.csv"}
    if is_rejected:
        assert "50 rows to be scored" in get_error_message(**options)
    else:
        assert len(load_recording(**options).read({}).values) == 500


@pytest.mark.parametrize("baseline", [[1, 2], {"b": 2, "a": 1}])
def test_baseline_accepts_one_value_per_channel(load_recording, baseline):
    assert load_recording(DAILY_CSV, channels=["a", "b"], baseline=baseline).read({}).baseline.tolist() == [1, 2]


def test_baseline_first_averages_first_readings_of_each_sequence(load_recording):
    for options, last_baseline in (({}, 2), ({"restart": "7s"}, 7), ({"restart": 8}, 2)):
        sensor = load_recording("t,a\n0,1\n1,\n2,3\n3,9\n10,7\n", time="t", baseline={"first": 2}, **options)
        assert sensor.read({}).baseline[:, 0].tolist() == [2, 2, 2, 2, last_baseline]


def test_operators_perturb_recording(load_recording):
    options = {"target": "y", "time": "day", "trained_until": date(2024, 1, 3)}
    model = load_model(lambda rows: 2 * rows[:, 0])
    bench = Bench(model, load_recording(DAILY_CSV, baseline=4, **options))
    assert bench.evaluate().mae == 0
    assert bench.evaluate(additive_drift(0.5)).predictions.tolist() == [18, 42]
    assert bench.evaluate(site_blocking(0.5)).predictions.tolist() == [12, 24]
    with pytest.raises(SensorRobustError, match="baseline"):
        Bench(model, load_recording(DAILY_CSV, **options)).evaluate(site_blocking(0.5))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["3.0", "3", "3.000000e+00", "0.50"], ["3", "3", "3", "0.5"]),
        (["4,7", "0,0"], ["4.7", "0"]),
        ([" air ", "None", "NA", "007"], ["air", "None", "NA", "007"]),
        (["", "nan", "-1", "?"], ["", "", "", ""]),
        (["e\u0301thanol", "\u00e9thanol"], ["éthanol", "éthanol"]),
    ],
)
def test_class_labels_are_normalised_text(load_recording, cells, labels):
    content = "a;gas\n" + "".join(f"1;{cell}\n" for cell in cells)
    truth = load_recording(content, target="gas", task="classification", missing=[-1, "?"]).truth
    assert (truth.task, truth.targets[:, 0].tolist()) == ("classification", labels)


def test_path_pattern_labels_one_exposure_per_file(load_recording, write_file):
    write_file("samples/lager/day_2.txt", "t a\n0 1\n1 2\n9 5\n")
    write_file("samples/stout/day_1.txt", "t a\n0 1\n1 9\n")
    sensor = load_recording(
        path="samples/**/*.txt",
        path_pattern=r"(?P<beer>\w+)/day_(?P<age>\d+)",
        exposure="file",
        time="t",
        target="beer",
        task="classification",
        features=lambda raw: {"rise": raw["a"].max() - raw["a"].iloc[0]},
    )
    assert sensor.read({}).starts.tolist() == [0, 3]
    assert sensor.truth.columns["age"].tolist() == ["2", "2", "2", "1", "1"]
    result = Bench(load_model(lambda rise: np.where(rise[:, 0] > 5, "stout", "lager")), sensor).evaluate()
    assert (result.accuracy, result.rows) == (1, 2)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("(?P<n>[0-9])", "does not match 'log.csv'"), ("log", "a named group"), ("(?P<site>log)", "Rename the group")],
)
def test_invalid_path_pattern_is_rejected(get_error_message, write_file, pattern, expected):
    assert expected in get_error_message(DAILY_CSV, path_pattern=pattern)


def test_each_exposure_may_restart_its_clock(load_recording):
    sensor = load_recording(
        "run,t,a,y\n1.1,1,2,\n1.10,0,3,7\n1.1,0,1,5\n1.10,1,4,\n2,0,5,\n", exposure="run", time="t", target="y"
    )
    assert sensor.read({}).values[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert sensor.read({}).starts.tolist() == [0, 2, 4]
    assert_array_equal(sensor.truth.targets[:, 0], [5, 5, 7, 7, np.nan])
    assert sensor.truth.per_exposure


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("x,0,1,5|x,1,1,6", {}, "line 3, column 'y': '6' differs from '5.0' earlier in the same exposure"),
        ("x,0,1,5|,1,1,5", {}, "line 3, column 'run': '' is not a valid exposure name"),
        ("x,0,1,5|z,1,1,6|x,2,1,5", {}, "line 4, column 'run': 'x' resumes after another exposure"),
        ("x,0,1,5|x,1,1,5|z,2,1,6|z,3,1,6|x,4,1,5", {"time": "t"}, "line 6, column 'run': 'x' resumes"),
        ("x,0,1,5|x,9,1,5", {"time": "t", "max_gap": 5}, "is 9 s after the previous row of the same exposure"),
    ],
)
def test_invalid_exposure_is_rejected(get_error_message, rows, options, expected):
    assert expected in get_error_message("run,t,a,y\n" + rows.replace("|", "\n"), exposure="run", target="y", **options)


def test_exposure_starting_before_trained_until_is_not_scored(load_recording):
    sensor = load_recording("run,t,a\nx,0,1\nx,1,2\nz,2,3\nz,3,4\n", exposure="run", time="t", trained_until=0.5)
    assert sensor.truth.is_training.tolist() == [True, True, False, False]
