"""Serial monitor captures: boot logs, partial lines, reboots and key-value lines."""

import tomllib

import pytest

from pytest_sensorrobust import load_sensor
from sensorrobust_recordings.spec_generation.template import draft_keys

HEADER = "millis,a,temp,y\n"
ROWS = [f"{500 * (index + 1)},{index}.25,20.{index},{index}.5\n" for index in range(8)]
BODY = "".join(ROWS)
BOOT_LOG = (
    "ets Jun  8 2016 00:22:57\n\nrst:0xc (SW_CPU_RESET),boot:0x17\nq_drv:0x00,d_drv:0x00,hd_drv:0x00,wp_drv:0x00\n"
)
COUNTDOWN = "".join(f"Preheating, {index} s to go\n" for index in range(30, 0, -1))
STEP_MESSAGES = "".join(f"Step {index} of 30\n" for index in range(30))
OPTIONS = {"time": "millis", "target": "y"}
COLUMN_OPTIONS = {"columns": ["millis", "a", "temp", "y"]}
ROWS_AFTER_REBOOT = "".join(f"{500 * (index - 3)},{index}.25,20.{index},{index}.5\n" for index in range(4, 8))
CAPTURES = {
    "a fragment before the header": ("0.7,3.5" + HEADER + BODY, {}),
    "a fragment that ends with a comma": ("0.7,3.5," + HEADER + BODY, {}),
    "a fragment before the first row": ("0.7,3.5100,9.25,20.0,9.5\n" + BODY, COLUMN_OPTIONS),
    "a boot log just above the header": (BOOT_LOG + HEADER + BODY, {}),
    "a long countdown": (BOOT_LOG + COUNTDOWN + HEADER + BODY, {}),
    "a countdown as wide as the table": (BOOT_LOG + STEP_MESSAGES + BODY.replace(",", " "), COLUMN_OPTIONS),
    "a reboot": (HEADER + "".join(ROWS[:4]) + BOOT_LOG + HEADER + ROWS_AFTER_REBOOT, {"order": "file"}),
    "a reboot with a countdown": (
        (HEADER + "".join(ROWS[:4])).replace(",", " ")
        + "Step 1 of 2\nStep 2 of 2\n"
        + ROWS_AFTER_REBOOT.replace(",", " "),
        {"order": "file"},
    ),
    "a truncated line": (HEADER + "".join(ROWS[:4]) + "2250,9.2\n" + "".join(ROWS[4:]), {"skip_broken": True}),
    "merged lines": (
        HEADER + "".join(ROWS[:4]) + "22502300,9.25,20.0,9.5\n" + "".join(ROWS[4:]),
        {"skip_broken": True},
    ),
    "key-value lines": ("".join("millis={} a={}mV temp={} y={}\n".format(*row.strip().split(",")) for row in ROWS), {}),
    "key-value lines below a title": (
        "Bench run\n" + "".join(f"millis: {index}, a: {index}.25, y: {index}.5\n" for index in range(8)),
        {},
    ),
    "key-value lines below a boot log": (
        BOOT_LOG
        + "".join("millis: {}, a: {} ppm, temp: {} °C, y: {}\n".format(*row.strip().split(",")) for row in ROWS),
        {},
    ),
}
EXPECTED_READINGS = [index + 0.25 for index in range(8)]


@pytest.mark.parametrize(("content", "options"), CAPTURES.values(), ids=CAPTURES)
def test_capture_is_read_with_explicit_and_generated_options(load_recording, data_directory, content, options):
    sensor = load_recording(content, "log.txt", **OPTIONS, **options)
    assert sensor.read({}).values[:, 0].tolist() == EXPECTED_READINGS
    assert sensor.truth.targets[:, 0].tolist() == [index + 0.5 for index in range(8)]
    assert (sensor.read({}).starts.tolist() == [0, 4]) == ("order" in options)
    signals = load_sensor("recording", **tomllib.loads(draft_keys(data_directory / "log.txt", data_directory))).read({})
    assert (
        signals.values[:, signals.channels.index("column2" if "columns" in options else "a")].tolist()
        == EXPECTED_READINGS
    )


def test_merged_lines_error_names_line_and_column(get_error_message):
    message = get_error_message(CAPTURES["merged lines"][0], order="file", **OPTIONS)
    assert message.startswith("log.csv, line 6, column 'millis': '22502300' lies far ahead")


def test_serial_monitor_timestamp_is_time_column(load_recording):
    sensor = load_recording(
        "08:00:01.500 -> Gas 1: 4,5 ppm; T: 21\n08:00:02.500 -> Gas 1: 5,5 ppm; T: 22\n", channels="Gas 1", time="time"
    )
    assert (sensor.read({}).values[:, 0].tolist(), sensor.truth.time.tolist()) == ([4.5, 5.5], [28801.5, 28802.5])


@pytest.mark.parametrize("options", [{"channels": "Gas_1", "target": "T"}, {"channels": "gas*", "target": "T"}])
def test_key_spelling_variants_map_to_one_column(load_recording, options):
    sensor = load_recording(
        "Gas_1: 1, T: 21\nGas_1: 2, T: 22\nt=900 heap=3\nGAS 1: 3, t: 23, RH: 40\ngas_1: 4, T: 24\n", **options
    )
    assert sensor.read({}).values[:, 0].tolist() == [1, 2, 3, 4]
    assert sensor.truth.targets.ravel().tolist() == [21, 22, 23, 24]


def test_keys_differing_in_case_on_one_line_are_separate_columns(load_recording):
    sensor = load_recording("t: 900, T: 21\nt: 901, T: 22\nt: 902\n", channels=["T", "t"])
    assert sensor.read({}).values[:2].tolist() == [[21, 900], [22, 901]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: 900 Ohm, y: 1\na: 950 Ohm, y: 1\na: 1.2 kOhm, y: 1\n", "line 3, column 'a': '1.2 kOhm' is not a number"),
        ("a: 1, y: 1\na: 2, y: a: 3, y: 1\na: 4, y: 1\n", "line 2: 'a: 2, y: a: 3, y: 1' has a duplicate key"),
        ("a: 1\ny: 1\na: 2\ny: 2\n", "on a separate line"),
    ],
)
def test_ambiguous_key_value_lines_are_rejected(get_error_message, content, expected):
    assert expected in get_error_message(content, target="y")


def test_unused_last_column_may_be_regularly_omitted(load_recording, get_error_message, data_directory):
    content = "t,a,y,battery\n" + "".join(f"{index},{index}.25,1{',3.7' * (index % 4 == 0)}\n" for index in range(8))
    assert load_recording(content, time="t", target="y").read({}).values[:, 0].tolist() == EXPECTED_READINGS
    assert "has 3 cells for 4 column names" in get_error_message(content, covariates="battery")
    assert tomllib.loads(draft_keys(data_directory / "log.csv", data_directory))["channels"] == ["a", "y"]


def test_skip_options_cannot_drop_most_readings_of_a_file(load_recording, get_error_message, write_file):
    content = "t,a,y,battery\n" + "".join(f"{index},{index}.25,1{',3.7' * (index % 4 == 0)}\n" for index in range(8))
    assert "leaves out 5 lines of readings in log.csv and keeps 2" in get_error_message(
        content, covariates="battery", skip_broken=True
    )
    assert "leaves out 6 lines" in get_error_message(HEADER + BODY, skip_lines=r"^[2-7]\.25", **OPTIONS)
    assert len(load_recording(HEADER + COUNTDOWN + BODY, skip_lines="Preheat", **OPTIONS).read({}).values) == 8
    write_file("1.txt", HEADER + BODY)
    write_file(
        "2.txt", HEADER + ROWS[0] + "1000,1\n1500,1\n2000,1,1,1\n2500,1\n3000,1\n3500,1,1,1\n4000,1\n4500,1,1,1\n"
    )
    assert "in 2.txt and keeps 4" in get_error_message(path="*.txt", skip_broken=True, **OPTIONS)


def format_lines(template, indices):
    return "".join(template.format(index=index) + "\n" for index in indices)


@pytest.mark.parametrize(
    ("header", "initial_template", "later_template"),
    [
        ("", "t: {index}, a: {index}.5, y: 1", "t: {index}, a_raw: {index}.5, y_ppm: 1"),
        ("", "t: {index}, a: {index}.5, y: 1", "{index} {index}.5 1"),
        ("t,a,y\n", "{index},{index}.5,1", "t={index} a={index}.5 y=1"),
        ("t,a,y\n", "{index},{index}.5,1", "t: {index}, a: {index}.5, y: 1"),
    ],
)
def test_format_change_within_file_is_rejected(
    load_recording, get_error_message, header, initial_template, later_template
):
    content, options = (
        header + format_lines(initial_template, range(60)) + format_lines(later_template, range(60, 90)),
        {"time": "t", "target": "y"},
    )
    expected = (
        f"line {61 + bool(header)}: '{later_template.format(index=60)}' and 29 similar lines appear to contain readings"
    )
    assert expected in get_error_message(content, **options)
    assert len(load_recording(content, **options, skip_lines=r"^t(=|: )[6-8]\d|^\d\d ").read({}).values) == 60


@pytest.mark.parametrize(
    "body",
    [
        format_lines("{index},{index}.5,1\nheap={index} rssi=-{index}", range(40)),
        format_lines("{index},{index}.5,1", range(20))
        + format_lines("[12:00:{index}] Warm-up {index} of 60", range(20, 60)),
        format_lines("{index},{index}.5,1", range(20)) + format_lines("rst:1,boot:13\nload:16,len:1184", range(30)),
    ],
    ids=["between the rows", "countdown", "boot loop"],
)
def test_numeric_status_lines_are_not_a_format_change(load_recording, body):
    assert load_recording("t,a,y\n" + body, time="t", target="y").read({}).values[19, 0] == 19.5


def test_renamed_target_key_is_rejected_but_omitted_key_is_accepted(load_recording, get_error_message):
    initial_lines = format_lines("a: {index}.5, b: 2, y: 1", range(60))
    assert "line 61: 'a: 0.5, b: 2, y_ppm: 1' and 29" in get_error_message(
        initial_lines + format_lines("a: {index}.5, b: 2, y_ppm: 1", range(30)), target="y"
    )
    assert (
        len(load_recording(initial_lines + format_lines("a: {index}.5, b: 2", range(30)), target="y").read({}).values)
        == 90
    )


def test_skip_broken_drops_at_most_a_quarter_of_readings(load_recording, get_error_message):
    content = (
        "t,a,y\n" + format_lines("{index},{index}.5,1", range(30)) + format_lines("{index},9.5,1,HIGH", range(30, 40))
    )
    options = {"time": "t", "target": "y", "skip_broken": True}
    assert len(load_recording(content, **options).read({}).values) == 30
    assert "leaves out 11 lines of readings in log.csv and keeps 30" in get_error_message(
        content + "40,9.5,1,HIGH\n", **options
    )
