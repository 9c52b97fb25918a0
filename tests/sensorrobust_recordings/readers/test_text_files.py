"""Common text formats of the same table give the same rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sensorrobust_recordings.readers.text import blocks

HEADER = "time,a,T °C,y\n"
BODY = (
    "2024-01-31 10:00:00,1500.25,21.5,1.0\n"
    "2024-01-31 10:00:10,1501.50,-0.5,2.0\n"
    "2024-01-31 10:00:20,1502.75,22.0,3.0\n"
    "2024-01-31 10:00:30,1504.00,22.5,4.0\n"
    "2024-01-31 10:00:40,1505.25,23.0,5.0\n"
    "2024-01-31 10:00:50,1506.50,23.5,6.0\n"
)
CLEAN_CSV = HEADER + BODY
LINES = CLEAN_CSV.splitlines(keepends=True)
OPTIONS = {"covariates": "T °C", "target": "y", "time": "time"}
DECIMAL_COMMA_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


def insert_line(line, index=3):
    return "".join([*LINES[:index], line, *LINES[index:]])


def transform_lines(transform):
    return "".join(transform(line.rstrip("\n").split(",")) + "\n" for line in LINES)


def assert_expected_rows(sensor):
    signals = sensor.read({})
    assert_array_equal(signals.values[:, 0], [1500.25, 1501.5, 1502.75, 1504, 1505.25, 1506.5])
    assert_array_equal(signals.covariates["T °C"], [21.5, -0.5, 22, 22.5, 23, 23.5])
    assert_array_equal(sensor.truth.targets[:, 0], [1, 2, 3, 4, 5, 6])
    assert_array_equal(sensor.truth.time, np.datetime64("2024-01-31T10:00") + np.arange(0, 60, 10).astype("m8[s]"))
    assert signals.starts.tolist() == [0]
    assert signals.span.tolist() == [6.25]


FORMAT_VARIANTS = {
    "clean": (CLEAN_CSV, {}),
    "decimal commas": (DECIMAL_COMMA_CSV, {}),
    "quoted decimal commas": (
        transform_lines(lambda cells: ",".join(f'"{cell.replace(".", ",")}"' for cell in cells)),
        {},
    ),
    "thousands points": (DECIMAL_COMMA_CSV.replace(";15", ";1.5"), {}),
    "thousands spaces": (DECIMAL_COMMA_CSV.replace(";15", ";1\u00a05"), {}),
    "thousands commas": (CLEAN_CSV.replace(",", "\t").replace("\t15", "\t1,5"), {}),
    "pipes": (CLEAN_CSV.replace(",", "|"), {}),
    "aligned with spaces": (transform_lines(lambda cells: "".join(f'"{cell}"'.rjust(24) for cell in cells)), {}),
    "padding": (CLEAN_CSV.replace(",", " ,  "), {}),
    "padded quotes": (transform_lines(lambda cells: ", ".join(f'"{cell}"' for cell in cells)), {}),
    "letter case": (CLEAN_CSV.upper(), {}),
    "latin-1": (CLEAN_CSV.encode("latin-1"), {}),
    "utf-16": (CLEAN_CSV.encode("utf-16"), {}),
    "byte-order mark": ("\ufeff" + CLEAN_CSV, {}),
    "windows line ends": (CLEAN_CSV.replace("\n", "\r\n"), {}),
    "old mac line ends": (CLEAN_CSV.replace("\n", "\r"), {}),
    "no last line end": (CLEAN_CSV.rstrip(), {}),
    "typographic minus": (CLEAN_CSV.replace("-0.5", "−0.5"), {}),
    "header as a comment": ("# " + CLEAN_CSV, {}),
    "other column order": (transform_lines(lambda cells: ",".join(reversed(cells))), {}),
    "trailing separators": (HEADER + BODY.replace("\n", ",\n"), {}),
    "one trailing separator": (CLEAN_CSV.replace("3.0\n", "3.0,\n", 1), {}),
    "a comment on one row": (CLEAN_CSV.replace("y\n", "y,remark\n").replace(",2.0\n", ",2.0,door open\n"), {}),
    "a multiline comment": (
        CLEAN_CSV.replace("\n", ",\n").replace("y,", "y,note").replace(",2.0,\n", ',2.0,"x\nz"\n'),
        {},
    ),
    "rows reversed": (HEADER + "".join(reversed(LINES[1:])), {}),
    "six title lines": (
        "\ufeffRig 4\nSerial,12\nGain,2.5\nColumns,time,a,T °C,y\nBy,AB\nsep=,\n" + CLEAN_CSV,
        {"title and unit lines": 6},
    ),
    "units": (insert_line(",Ohm,°C,ppb\n", 1), {"title and unit lines": 1}),
    "group names": ("clock,sensor,,reference\n" + CLEAN_CSV, {"title and unit lines": 1}),
    "empty lines": (insert_line("\n  \n,,,\n") + "\n", {"empty lines": 4}),
    "status lines": (
        insert_line("Heater on\n# 1,2\nERROR,42\nWiFi lost,,,\n2024-01-31 10:00:12,fan on\n"),
        {"status lines": 5},
    ),
    "line noise": ("".join(LINES[:3]).encode() + b"\x00\x00\n" + "".join(LINES[3:]).encode(), {"status lines": 1}),
    "header again": (insert_line(HEADER), {"status lines": 1}),
    "header and units again": (insert_line(HEADER + "s,Ohm,°C,ppb\n"), {"status lines": 2}),
    "units in words": (insert_line("local,Volts,Celsius,parts\n", 1), {"title and unit lines": 1}),
    "a row commented out": (insert_line("#2024-01-31 10:00:15,1.00,1.0,1.0\n"), {"status lines": 1}),
    "totals": (CLEAN_CSV + "Total,9020.25,112,21\n", {"status lines": 1}),
    "truncated last line": (CLEAN_CSV + "2024-01-31 10:01:00,15", {"cut-off last lines": 1}),
}


@pytest.mark.parametrize(("content", "expected_excluded_counts"), FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_format_variant_gives_same_rows_as_clean_file(load_recording, content, expected_excluded_counts):
    sensor = load_recording(content, **OPTIONS)
    assert_expected_rows(sensor)
    assert sensor.left_out == expected_excluded_counts


@pytest.mark.parametrize("variant", ["decimal commas", "empty lines", "status lines", "a multiline comment"])
def test_block_size_does_not_affect_rows(load_recording, monkeypatch, variant):
    monkeypatch.setattr(blocks, "_BLOCK_SIZE", 1)
    sensor = load_recording(FORMAT_VARIANTS[variant][0], **OPTIONS)
    assert_expected_rows(sensor)
    assert sensor.left_out == FORMAT_VARIANTS[variant][1]


def test_headerless_file_requires_columns_option(load_recording, get_error_message):
    assert "`columns = [...]`" in get_error_message(BODY, **OPTIONS)
    assert_expected_rows(load_recording(BODY, columns=["time", "a", "T °C", "y"], **OPTIONS))


def test_partial_first_line_is_excluded(load_recording):
    sensor = load_recording("1.5,0.0\nbooting\n" + BODY, columns=["time", "a", "T °C", "y"], **OPTIONS)
    assert_expected_rows(sensor)
    assert sensor.left_out == {"title and unit lines": 2}


def test_complete_last_line_without_newline_is_a_row(load_recording):
    sensor = load_recording(CLEAN_CSV + "2024-01-31 10:01:00,1507.75,24.0,7", **OPTIONS)
    assert (sensor.truth.targets[-1, 0], sensor.left_out) == (7, {})


def test_whitespace_separated_columns_are_read(load_recording):
    assert load_recording("# a   b\n  1.5 \t 2\n 10.5   3\n", "log.txt", channels=["a", "b"]).read(
        {}
    ).values.tolist() == [
        [1.5, 2],
        [10.5, 3],
    ]


def test_single_column_file_is_read(load_recording):
    assert load_recording("a\n1.5\n2.5\n").read({}).values.tolist() == [[1.5], [2.5]]


def test_encoding_and_separator_options_are_applied(load_recording):
    sensor = load_recording("газ:a\n1:2\n3:4\n".encode("cp1251"), encoding="cp1251", separator=":", target="газ")
    assert sensor.truth.targets.tolist() == [[1], [3]]


def test_exact_column_name_takes_precedence(load_recording):
    assert load_recording("t,T\n0,20\n1,21\n", channels="T", time="t").read({}).values.tolist() == [[20], [21]]


@pytest.mark.parametrize("token", ["", " ", "NaN", "n/a", "NULL", "#N/A", "ERR", "-200", "-200.0"])
def test_missing_value_token_is_read_as_nan(load_recording, token):
    sensor = load_recording(CLEAN_CSV.replace("1500.25", token), missing=[-200, "err"], **OPTIONS)
    assert_array_equal(sensor.read({}).values[:2, 0], [np.nan, 1501.5])
    assert sensor.left_out == {}


@pytest.mark.parametrize(
    ("cell", "expected_option"),
    [
        ("ERR", "`missing`"),
        ("<0.5", "`missing`"),
        ("#DIV/0!", "`missing`"),
        ("inf", "`missing`"),
        ("1.030.233", "`thousands"),
        ("4294967295", "`missing = [4294967295]`"),
    ],
)
def test_invalid_cell_error_names_location_and_option(get_error_message, cell, expected_option):
    message = get_error_message("Rig 4\n" + insert_line("\nHeater on\n").replace("1504.00", cell), **OPTIONS)
    assert message.startswith(f"log.csv, line 8, column 'a': {cell!r}")
    assert expected_option in message


def test_line_numbers_account_for_multiline_cells(get_error_message):
    assert "line 6, column 'a'" in get_error_message(
        FORMAT_VARIANTS["a multiline comment"][0].replace("1504.00", "?"), **OPTIONS
    )


def test_invalid_cell_beyond_sample_is_rejected(get_error_message):
    assert "line 3002, column 'a': 'x'" in get_error_message("a,b\n" + "1.5,2\n" * 3000 + "x,2\n1.5,2\n")


def test_corrupted_fractions_are_not_read_as_thousands(get_error_message):
    assert "'1.030.233' is not a number" in get_error_message("a;b\n987.125;1\n1.030.233;2\n1.031.500;3\n")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "2,500"], {"decimal": ","}, [1.234, 2.5]),
        (["1,234", "2,500"], {"thousands": ","}, [1234, 2500]),
        (["1.234", "987"], {"thousands": "."}, [1234, 987]),
        (["1.234", "987"], {"decimal": "."}, [1.234, 987]),
    ],
)
def test_ambiguous_mark_requires_decimal_or_thousands_option(
    load_recording, get_error_message, cells, options, expected
):
    content = "a;b\n" + "".join(f"{cell};1\n" for cell in cells)
    assert f"line 2, column 'a': '{cells[0]}' may be a fraction or a grouped integer" in get_error_message(content)
    assert load_recording(content, **options).read({}).values[:, 0].tolist() == expected


def test_decimal_mark_is_inferred_from_other_columns(load_recording, get_error_message):
    assert load_recording("a;b\n1,234;0,5\n2,500;0,5\n").read({}).values[:, 0].tolist() == [1.234, 2.5]
    assert '`thousands = "."`' in get_error_message("a;b\n1.234;0,5\n2.500;0,5\n")


def test_mixed_decimal_marks_in_one_column_are_rejected(get_error_message):
    assert "line 4, column 'a': '3.5'" in get_error_message("a;b\n1,5;1\n2,5;1\n3.5;1\n")


@pytest.mark.parametrize(
    "line", ["2024-01-31 10:00:15,21.5,1.0\n", "2024-01-31 10:00:15,1500,25,21.5,1.0\n", ",1500.25,21.5,1.0\n"]
)
def test_broken_row_is_rejected_unless_skip_broken_is_set(load_recording, get_error_message, line):
    message = get_error_message(insert_line(line), **OPTIONS)
    assert "log.csv, line 4" in message
    assert "`skip_broken = true`" in message
    sensor = load_recording(insert_line(line), skip_broken=True, **OPTIONS)
    assert_expected_rows(sensor)
    assert sensor.left_out == {"broken lines": 1}


def test_skipped_broken_row_ends_segment_without_time_column(load_recording):
    assert load_recording("a,b,c\n1,1,1\n2,2,2\n3,3\n4,4,4\n5,5,5\n", skip_broken=True).read({}).starts.tolist() == [
        0,
        2,
    ]


def test_skip_lines_excludes_matching_full_width_rows(load_recording, get_error_message):
    content = insert_line("2024-01-31 10:00:15,calibrating,,\n")
    assert "`skip_lines`" in get_error_message(content, **OPTIONS)
    sensor = load_recording(content, skip_lines="^calib", **OPTIONS)
    assert_expected_rows(sensor)
    assert sensor.left_out == {"lines matched by skip_lines": 1}


def test_totals_row_is_excluded_without_time_column(load_recording):
    assert load_recording("sample,a\nx,1\ny,2\nTotal,3\n").read({}).values.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "contains no data rows"),
        ("a,b\n", "contains no data rows"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "has 4 cells for 2 column names"),
        ("Time (s) a b\n0 1 2\n1 3 4\n", "has 3 cells for 4 column names"),
        ("b,a,a\n1,2,3\n", "columns 2 and 3 are both called 'a'"),
        ("b,aa\n1,2\n", "Did you mean 'aa'?"),
        ("a,b\n1,2\nb,a\n2,1\n", "line 3: 'b a' looks like a new header"),
        ("a,b\n1,2\n\nx,y\n2,1\n", "line 4: 'x y' looks like a new header"),
        ('a,note\n1,"5 inch\n2,x\n3,y\n4,6 inch"\n', "line 2: a quotation mark is not closed"),
        ('a,note\n1,x\n2,"open\n3,y\n4,z\n', "line 3: a quotation mark is not closed"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    ],
)
def test_malformed_file_is_rejected(get_error_message, content, expected):
    assert expected in get_error_message(content)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("utf-16", ["éàü"]),
        ("utf-8", ["éàü"]),
        ("cp1252", ["acétone", "Äthanol", "éthanol"]),
        ("cp1252", ["café", "thé"]),
        ("cp1251", ["ацетон", "воздух", "этанол"]),
        ("cp1251", ["газ"]),
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 40_000])
def test_label_encoding_is_detected(load_recording, encoding, labels, repeat_count):
    content = "a,gas\n" + "".join(f"1.5,{label}\n" for label in labels) * repeat_count
    sensor = load_recording(content.encode(encoding), target="gas", task="classification")
    assert np.unique(sensor.truth.targets).tolist() == labels


@pytest.mark.parametrize("name", ["T (°C)", "µg/m³", "CO [mg/m³]", "R²", "Größe", "Umidità"])
def test_short_latin_1_header_is_decoded(load_recording, name):
    assert load_recording(f"a,{name}\n1,2\n".encode("latin-1"), target=name).truth.targets.tolist() == [[2]]


def test_misdetected_encoding_does_not_merge_labels(load_recording, get_error_message):
    options = {"target": "gas", "task": "classification"}
    assert len(np.unique(load_recording("a,gas\n1,łą\n2,ść\n3,żę\n".encode("cp1250"), **options).truth.targets)) == 3
    content = ("a,gas\n" + "1.5,air\n" * 40_000 + "1.5,газ\n1.5,дым\n").encode("cp1251")
    assert "Set `encoding`" in get_error_message(content, **options)
    assert load_recording(content, encoding="cp1251", **options).truth.targets[-2:, 0].tolist() == ["газ", "дым"]
