"""The reduction of rows to bins of time."""

import numpy as np
from msgspec import to_builtins

from pytest_sensorrobust._verdict.time_bins import TimeBinner


def test_million_rows_give_300_bins_that_keep_single_spikes():
    values = np.zeros(1_200_001)
    values[[4001, 1_000_000]] = 7, -9
    (run,) = TimeBinner(np.arange(1_200_001.0)).bin_values(values)
    assert len(run) == 300
    spike_bins = [to_builtins(time_bin) for time_bin in run if time_bin.low or time_bin.high]
    assert spike_bins == [[4000, 7999, 0, 7], [1_000_000, 1_003_999, -9, 0]]


def test_gaps_and_missing_values_split_runs():
    binner = TimeBinner(np.array([0.0, 1, 2, 3, 4, 20, 21]))
    runs = binner.bin_values(np.array([5, 6, np.nan, 7, 8, 9, np.inf]))
    assert [[time_bin.low for time_bin in run] for run in runs] == [[5, 6, 7, 8], [9]]
    assert binner.bin_values(np.full(7, np.nan)) == []
    assert binner.find_spans(np.array([0, 1, 0, 1, 1, 1, 1], bool)) == [(1, 1), (3, 4), (20, 21)]


def test_sparse_reference_is_one_run():
    values = np.where(np.arange(100) % 10, np.nan, 1)
    assert list(map(len, TimeBinner(np.arange(100.0)).bin_values(values))) == [10]


def test_run_with_fewer_than_min_bin_rows_shares_its_range_and_keeps_its_gap():
    binner = TimeBinner(np.array([0.0, 1, 2, 3, 4, 5, 6, 7, 8, 50]), min_bin_rows=4)
    assert to_builtins(binner.bin_values(np.arange(10.0))) == [[[0, 3, 0, 3], [4, 8, 4, 9]], [[50, 50, 4, 9]]]


def test_missing_expected_value_splits_runs_even_if_most_are_missing():
    values = np.where(np.arange(100) % 10, np.nan, 1)
    assert list(map(len, TimeBinner(np.arange(100.0)).bin_values(values, np.ones(100, bool)))) == [1] * 10


def test_spans_closer_than_one_bin_are_joined():
    assert TimeBinner(np.arange(10_001.0)).find_spans(np.arange(10_001) % 2 == 0) == [(0, 10_000)]
