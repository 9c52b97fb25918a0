"""The rows of a recording with multiple files do not depend on the file names."""

from itertools import permutations

import pytest

FILE_CONTENTS = [
    "t,a\n2024-01-01,1\n2024-01-02,2\n",
    "t,a\n2024-01-01,5\n2024-01-02,6\n",
    "t,a\n2024-01-02,3\n2024-01-03,4\n",
]


@pytest.mark.parametrize("duplicates", ["first", "last", "keep"])
@pytest.mark.parametrize("order", [None, "file"])
def test_rows_are_independent_of_names_and_order_of_dated_files(load_recording, write_file, duplicates, order):
    results = set()
    for contents in permutations(FILE_CONTENTS):
        for name, content in zip("xyz", contents, strict=True):
            write_file(f"{name}.csv", content)
        for path in ("*.csv", ["z.csv", "x.csv", "y.csv"]):
            sensor = load_recording(path=path, time="t", duplicates=duplicates, order=order)
            results.add(str((sensor.read({}).values, sensor.read({}).starts, sensor.truth.time)))
    assert len(results) == 1


@pytest.mark.parametrize("names", ["12", "21"])
def test_glob_must_match_same_columns_in_every_file(load_recording, get_error_message, write_file, names):
    write_file(f"{names[0]}.csv", "r1,r2\n1,2\n")
    write_file(f"{names[1]}.csv", "r1,r2,r3\n3,4,5\n")
    expected = f"`channels` matches 'r3' in {names[1]}.csv, and {names[0]}.csv has no such column"
    assert expected in get_error_message(path="*.csv", channels="r*")
    assert expected in get_error_message(path="1.csv", trained_on="2.csv", channels="r*")
    assert sorted(load_recording(path="*.csv", channels=["r1", "r2"]).read({}).values.tolist()) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "options", [{"path": "*.csv"}, {"path": ["2.csv", "1.csv"]}, {"path": "1.csv", "trained_on": "2.csv"}]
)
def test_glob_over_different_column_orders_sets_order_error(load_recording, write_file, options):
    write_file("1.csv", "r1,r2\n1,2\n")
    write_file("2.csv", "r2,r1\n4,3\n")
    signals = load_recording(channels="r*", **options).read({})
    assert "hold the inputs in different orders" in signals.order_error
    assert signals.channels == ("r1", "r2")
    assert load_recording(channels=["r2", "r1"], **options).read({}).order_error is None
