"""Concatenating small files into one table gives the same result as reading them separately."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_sensorrobust import SensorRobustError
from sensorrobust_recordings.readers import files
from sensorrobust_recordings.readers.text import reader

MAX_EXAMPLES = int(os.environ.get("RECORDING_EXAMPLES", "60"))
VALID_BODY = "1;10.5;1\n2;11.5;2\n3;12.5;3\n"
BODIES = [
    *[VALID_BODY] * 8,
    VALID_BODY.rstrip(),
    VALID_BODY.replace("\n", "\r\n"),
    VALID_BODY.replace(".", ","),
    VALID_BODY + "4;1",
    VALID_BODY + "\nfan on\n",
    VALID_BODY + "Total;34.5;6\n",
    VALID_BODY + "#4;1;1\n",
    VALID_BODY + "4;ERR;1\n",
    VALID_BODY + "4;1\n5;1;1\n",
    VALID_BODY + "3;1;1\n",
    VALID_BODY + "t;y;a\n4;1;1\n",
    VALID_BODY + '4;1;"1\n',
    "s;V;ppm\n" + VALID_BODY,
    "1;987;1\n2;1.234;2\n",
    "1;65535;1\n2;65535;2\n",
    "1;30000;1\n2;64000;2\n",
    "1706742000;1;1\n1706742001;2;2\n",
    "1706742000000;1;1\n1706742001000;2;2\n",
    "31/01/2024;1;1\n",
    "01/02/2024;1;1\n",
    "01/31/2024;1;1\n",
    "1 Jan 2024;1;1\n",
    VALID_BODY + "4;1;1\n5;1;1\n#6;1;1\n",
    "2024-01-01;1;1\n",
    VALID_BODY + "Mean;11.5;2\nMax;12.5;3\n",
    VALID_BODY + "4;Total;6\n",
    VALID_BODY + "Warm-up;ERR;1\n",
    VALID_BODY + ";ERR;ERR\n",
    VALID_BODY + "NaN;NaN;NaN\n4;1;1\n",
    VALID_BODY + "3;ERR;1\n3;ERR;1\n",
    VALID_BODY + "4;ERR;1\n5;ERR;1\n",
    VALID_BODY + "4;-200.0;1\n",
    VALID_BODY + "9000;1;1\n5;1;1\n",
    "1;1,234;1\n2;2,345;2\n",
    "1;1,234.5;1\n2;2,345;2\n",
    "1;1.234,5;1\n2;2.345;2\n",
    "1;1.234;1,5\n2;2.345;2\n",
    "1;1.234;1.5\n2;2.345;2\n",
    "1;1.057.207;1\n2;2.345;2\n",
    "1;1 234;1\n2;−5;2\n",
    "",
]
OPTION_SETS = st.fixed_dictionaries(
    {},
    optional={
        "time": st.just("t"),
        "skip_broken": st.just(True),
        "missing": st.just("ERR"),
        "duplicates": st.sampled_from(["last", "keep"]),
        "unit_id": st.just("n"),
        "exposure": st.just("file"),
        "skip_lines": st.just("^ERR"),
        "thousands": st.sampled_from(".,"),
    },
)


def load_outcome(load_recording, options):
    try:
        sensor = load_recording(path="*.csv", path_pattern=r"(?P<n>\d)", covariates="y", **options)
    except SensorRobustError as error:
        return str(error)
    signals, truth = sensor.read({}), sensor.truth
    rows = (signals.stack_inputs().values.tolist(), signals.starts, truth.time, truth.units, truth.columns["file"])
    return str(rows), signals.order_error, sum(sensor.left_out.values())


def load_outcome_separately(load_recording, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "read_concatenated", lambda *_: None)
        return load_outcome(load_recording, options)


@pytest.fixture
def recorded_tables(monkeypatch):
    """The return values of `read_table`."""
    original_read_table = files.read_table
    recorded_tables = []

    def record_table(*arguments):
        recorded_tables.append(original_read_table(*arguments))
        return recorded_tables[-1]

    monkeypatch.setattr(files, "read_table", record_table)
    return recorded_tables


@settings(
    max_examples=MAX_EXAMPLES, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(bodies=st.lists(st.sampled_from(BODIES), min_size=3, max_size=3), options=OPTION_SETS)
def test_concatenation_does_not_change_results_or_errors(load_recording, write_file, bodies, options):
    for index, body in enumerate(bodies):
        write_file(f"{index}.csv", f"Run {index}\nt;a;y\n{body}")
    assert load_outcome(load_recording, options) == load_outcome_separately(load_recording, options)


def format_rows(cells, start_time=1):
    return "".join(f"{time};{cell};1\n" for time, cell in enumerate(cells.split(), start_time))


WIDE_HEADER, LONG_HEADER = "t;a;y\n", "t;parameter;value\n"
READINGS = "1;a;10.5\n1;y;1\n1;z;7\n2;a;11.5\n2;y;2\n"
KEY_VALUE_LINES = "".join(f"a={index} y={index}\n" for index in range(20))
# For each case: a valid file, its options, and variants with their expected error prefix, or None if valid.
FORMAT_CASES = {
    "skip_lines": (
        WIDE_HEADER + format_rows("1 2 ERR 4 5"),
        {"skip_lines": "ERR"},
        {
            WIDE_HEADER
            + format_rows("1 2 3 ERR ERR"): "`skip_broken` or `skip_lines` leaves out 2 lines of readings in 2.csv",
            WIDE_HEADER
            + format_rows("1 2 3")
            + "ERR;1\n" * 2
            + "4;1;1;ERR\n" * 2: "`skip_broken` or `skip_lines` leaves out 2",
            WIDE_HEADER + format_rows("1 2 ERR oops 5"): "2.csv, line 5, column 'a': 'oops' is not a number",
            WIDE_HEADER + format_rows("1 2 ERR -200.0 5"): "2.csv, line 5, column 'a': '-200.0' looks like a code",
            WIDE_HEADER
            + format_rows("987 1.234"): "2.csv, line 3, column 'a': '1.234' may be a fraction or a grouped integer",
            WIDE_HEADER + format_rows("1,5 2,5"): None,
        },
    ),
    "totals": (
        WIDE_HEADER + VALID_BODY + "Total;34.5;6\nMean;11.5;2\n",
        {},
        {
            WIDE_HEADER + VALID_BODY: None,
            WIDE_HEADER + "1;1;1\nTotal;1;1\n" + format_rows("2 3", 2): "2.csv, line 3, column 't': 'Total' is not a",
            WIDE_HEADER + VALID_BODY + "4;Total;6\n": None,
        },
    ),
    "thousands": (
        WIDE_HEADER + format_rows("1.234,5 2.345"),
        {"thousands": "."},
        {
            WIDE_HEADER + format_rows("19.9 2.345"): None,
            WIDE_HEADER + format_rows("1 2"): None,
            WIDE_HEADER
            + "1;2.345;19.9\n": "2.csv, line 2, column 'a': '2.345' may be a grouped integer, or a fraction",
            WIDE_HEADER + format_rows("1.234,5 1.23,4"): "2.csv, line 3, column 'a': '1.23,4' is not a number",
        },
    ),
    "thousands without an option": (
        WIDE_HEADER + format_rows("1,234.5 2,345"),
        {},
        {
            WIDE_HEADER
            + format_rows("1,234 2,345"): "2.csv, line 2, column 'a': '1,234' may be a fraction or a grouped integer",
            WIDE_HEADER + format_rows("12.5 2,345"): "2.csv, line 3, column 'a': '2,345' is not a number",
            WIDE_HEADER + format_rows("1.234,5 2.345"): None,
        },
    ),
    "decimal commas": (
        WIDE_HEADER + format_rows("1,5 2,345"),
        {},
        {
            WIDE_HEADER
            + format_rows("1,234 2,345"): "2.csv, line 2, column 'a': '1,234' may be a fraction or a grouped integer"
        },
    ),
    "long format": (
        LONG_HEADER + READINGS,
        {"channels": "[az]"},
        {
            LONG_HEADER + "1;z;7\n1;a;10.5\n1;y;1\n": None,
            LONG_HEADER + READINGS.replace("y", "Y"): None,
            LONG_HEADER + READINGS.replace("y", "x"): "Unknown column 'y'",
            LONG_HEADER + READINGS + "3;a;oops\n": "2.csv, line 7, column 'a': 'oops' is not a number",
            LONG_HEADER
            + READINGS
            + "t;a;y\nt;y;a\n4;a;1\n4;y;1\n": "`channels` matches 'z' in 0.csv, and 2.csv has no",
            LONG_HEADER + READINGS + "2;a;1\n": "2.csv, line 7, column 't': '2' repeats the time of line 5",
        },
    ),
    "status lines": (
        WIDE_HEADER + format_rows("1 " * 30) + "fan on\n",
        {},
        {
            WIDE_HEADER
            + format_rows("1 " * 30)
            + KEY_VALUE_LINES: "2.csv, line 32: 'a=0 y=0' and 19 similar lines appear to contain readings"
        },
    ),
    "outlier timestamps": (
        WIDE_HEADER + format_rows("1 2 3") + "9000;1;1\n" + format_rows("5 6", 5),
        {"skip_broken": True},
        {
            WIDE_HEADER
            + "".join(format_rows("1 2 3", start_time) + "9000;1;1\n" for start_time in (1, 5))
            + "9;1;1\n": "2.csv, line 9,"
        },
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("case", FORMAT_CASES)
def test_files_of_equal_format_are_read_as_one_table(load_recording, write_file, recorded_tables, case, encoding):
    text, options, _ = FORMAT_CASES[case]
    for index in range(8):
        write_file(f"{index}.csv", text.encode(encoding))
    options = {"time": "t", **options}
    actual = load_outcome(load_recording, options)
    assert len(recorded_tables) == 1
    assert actual == load_outcome_separately(load_recording, options)


@pytest.mark.parametrize(
    ("case", "variant"), [(case, variant) for case in FORMAT_CASES for variant in FORMAT_CASES[case][2]]
)
def test_deviating_file_gives_same_outcome_as_separate_reads(load_recording, write_file, case, variant):
    text, options, expected_errors = FORMAT_CASES[case]
    for index in range(8):
        write_file(f"{index}.csv", variant if index == 2 else text)
    options = {"time": "t", **options}
    actual = load_outcome(load_recording, options)
    assert actual == load_outcome_separately(load_recording, options)
    if expected_errors[variant]:
        assert actual.startswith(expected_errors[variant])
    else:
        assert isinstance(actual, tuple)


def test_concatenated_files_keep_segment_starts_and_excluded_counts(load_recording, write_file, recorded_tables):
    for index in range(5):
        write_file(f"{index}.csv", f"Run {index}\nt;a;y\n{VALID_BODY}")
    sensor = load_recording(path="*.csv", time="t")
    assert (len(recorded_tables), sensor.read({}).starts.tolist()) == (1, [0, 3, 6, 9, 12])
    assert sensor.left_out == {"title and unit lines": 5}


def test_encoding_is_detected_per_file(load_recording, write_file):
    labels_and_encodings = [
        ("café", "cp1252"),
        ("café", "cp1252"),
        ("воздух", "cp1251"),
        ("thé", "utf-8"),
        ("газ", "utf-8"),
        ("café", "cp1252"),
    ]
    for index, (label, encoding) in enumerate(labels_and_encodings):
        write_file(f"{index}.csv", f"a,gas\n1,{label}\n".encode(encoding))
    sensor = load_recording(path="*.csv", target="gas", task="classification")
    assert sensor.truth.targets[:, 0].tolist() == [label for label, _ in labels_and_encodings]
