"""What a row that `where` excludes means for the other rows of its time, its exposure and its unit."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd

from pytest_sensorrobust.plugin_api import ColumnCondition, Indices

from ..readers.cell_patterns import UNIT_NAME, Mask, is_blank
from ..readers.table import Table
from .rows import RowSelection

type _Failures = Mapping[ColumnCondition, Mask]
"""The rows that do not meet each condition."""


class RowGroups:
    """The unit, exposure and time of all rows of a data source, in their original order. Each part is one file."""

    def __init__(self, rows: RowSelection, has_time: Mask) -> None:
        self._rows, self._has_time = rows, has_time
        options = rows.options
        self._unit_names, self.unit_codes = self._factorize_column(options.unit_id)
        self._exposure_codes = self._factorize_column(options.exposure)[1]
        self._quantities = list(dict.fromkeys(name for table in rows.tables for name in table.quantities))

    def _factorize_column(self, name: str | None) -> tuple[list[str], Indices]:
        if not name:
            return [], self._rows.unit_indices
        return self._rows.factorize_column(name, verbatim=True, lenient=True)

    def mark_other_sources(
        self, failures: _Failures, is_match: Mask, time_conditions: Collection[ColumnCondition]
    ) -> Mask:
        """Return a mask of the excluded rows of other devices or quantities, which do not interrupt the selected one.

        A condition selects a source if it names a device column, or mostly separates rows with the same time.
        """
        options = self._rows.options
        is_other_source = np.zeros(len(is_match), bool)
        failure_counts = np.sum(list(failures.values()), axis=0, dtype=np.int16)
        for condition, is_failure in failures.items():
            if condition in time_conditions:
                continue
            is_device_column = self._rows.is_same_column([options.unit_id], condition.name) or (
                UNIT_NAME.fullmatch(condition.name) and not options.unit_id
            )
            if is_device_column or self._separates_sources(is_match, is_failure & (failure_counts == 1)):
                is_other_source |= is_failure
        return is_other_source

    def _separates_sources(self, is_match: Mask, is_failure: Mask) -> bool:
        matching_rows, failing_rows = self._pair_simultaneous_rows(is_match, is_failure)
        if not len(matching_rows):
            return False
        if self._quantities:  # In long format, the readings of one device at one time may differ in their flags.
            shares_quantity = np.zeros(len(matching_rows), bool)
            for name in self._quantities:
                is_filled = self._mark_readings(name)
                shares_quantity |= is_filled[matching_rows] & is_filled[failing_rows]
            matching_rows = matching_rows[shares_quantity]
        row_count = is_match.sum()
        if self._rows.options.duplicates is None:  # Otherwise a device repeats its own timestamps.
            row_count = min(row_count, is_failure.sum())
        return bool(2 * len(pd.unique(matching_rows)) > row_count)

    def mark_incomplete_rows(self, is_match: Mask, is_excluded: Mask) -> Mask:
        """Return a mask of the matching rows of a long table that lack an input because its reading is excluded."""
        is_incomplete = np.zeros(len(is_match), bool)
        options = self._rows.options
        if not self._quantities:
            return is_incomplete
        matching_rows, excluded_rows = self._pair_simultaneous_rows(is_match, is_excluded)
        for name in [*options.channels, *options.covariates]:
            is_filled = self._mark_readings(name)
            is_incomplete[matching_rows[~is_filled[matching_rows] & is_filled[excluded_rows]]] = True
        return is_incomplete

    def _mark_readings(self, name: str) -> Mask:
        return self._rows.gather_values(partial(mark_filled_cells, name=name))

    def _pair_simultaneous_rows(self, left_mask: Mask, right_mask: Mask) -> tuple[Indices, Indices]:
        """Return the pairs of a left and a right row that have the same time on the same clock."""
        rows = self._rows
        left_rows, right_rows = (np.flatnonzero(mask & self._has_time) for mask in (left_mask, right_mask))
        if not len(left_rows) or not len(right_rows):
            return left_rows[:0], right_rows[:0]
        keys = {"time": rows.microseconds, "unit": self.unit_codes, "exposure": self._exposure_codes}
        if not rows.has_dates:
            keys["file"] = rows.part_ids
            if rows.options.order == "file":
                keys["run"] = self._number_runs()
        hashes = np.zeros(len(rows), np.uint64)
        for key in keys.values():
            if key.any():
                hashes = pd.util.hash_array(hashes + key.astype(np.uint64))
        if not self._quantities:  # One partner is enough, which keeps the time linear.
            right_rows = right_rows[~pd.Index(hashes[right_rows]).duplicated()]
            indices = pd.Index(hashes[right_rows]).get_indexer(hashes[left_rows])
            return left_rows[indices >= 0], right_rows[indices[indices >= 0]]
        left = pd.DataFrame({"hash": hashes[left_rows], "left": left_rows})
        pairs = left.merge(pd.DataFrame({"hash": hashes[right_rows], "right": right_rows}), on="hash")
        return pairs["left"].to_numpy(), pairs["right"].to_numpy()

    def _number_runs(self) -> Indices:
        """Return the number of clock resets of each row's unit before that row."""
        timed_rows = np.flatnonzero(self._has_time)
        timed_rows = timed_rows[self.unit_codes[timed_rows].argsort(kind="stable")]
        run_numbers = np.zeros(len(self._rows), np.intp)
        run_numbers[timed_rows[1:]] = np.cumsum(np.diff(self._rows.microseconds[timed_rows]) < 0)
        return run_numbers

    def mark_exposures(self, mask: Mask) -> Mask:
        """Return a mask of all rows of the exposures that have a row in `mask`."""
        keys = pd.MultiIndex.from_arrays([self.unit_codes, self._rows.part_ids, self._exposure_codes])
        return np.asarray(keys.isin(keys[mask].unique()))

    def find_removed_units(self, failures: _Failures, is_kept: Mask) -> tuple[list[str], list[str], list[str]]:
        """Return the units without a kept row; those that no condition on `unit_id` removes; and the lost ones.

        A unit is lost unless it fails a condition that takes or leaves each unit as a whole, as one on its site does.
        """
        unit_count = len(self._unit_names)
        if not unit_count:
            return [], [], []
        row_counts = np.bincount(self.unit_codes, minlength=unit_count)
        is_removed = np.bincount(self.unit_codes[is_kept], minlength=unit_count) == 0
        is_removed &= np.array(self._unit_names, object) != ""
        is_unnamed, is_lost = is_removed.copy(), is_removed.copy()
        for condition, is_failure in failures.items():
            failure_counts = np.bincount(self.unit_codes[is_failure], minlength=unit_count)
            if ((failure_counts == 0) | (failure_counts == row_counts)).all():
                is_lost &= failure_counts == 0
                if self._rows.is_same_column([self._rows.options.unit_id], condition.name):
                    is_unnamed &= failure_counts == 0
        names = np.array(self._unit_names, object)
        return names[is_removed].tolist(), names[is_unnamed].tolist(), names[is_lost].tolist()


def mark_filled_cells(table: Table, name: str) -> Mask:
    """Return a mask of the rows that have any content in the column `name`."""
    if not table.header.find_by_name(name):
        return np.zeros(len(table), bool)
    return ~is_blank(table.get_column(name).cells)
