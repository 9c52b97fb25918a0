"""Find the units that stood side by side: those that have the same target whenever both have one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Indices, Timeline

from ..readers.cell_patterns import Mask
from ..timestamps.types import Microseconds


@dataclass(eq=False)
class Site:
    """The targets that any of the units at one site logged, by ascending time."""

    rows: Indices
    microseconds: Microseconds
    targets: NDArray[Any]
    step: int
    """The nominal time step of its first unit, in microseconds."""

    def find_rows(self, microseconds: Microseconds, step: int) -> tuple[Indices, Mask]:
        """Return the index of the row nearest to each time, and whether it lies within half of `step`."""
        indices = np.searchsorted(self.microseconds, microseconds).clip(max=len(self.rows) - 1)
        distances = np.abs(self.microseconds[indices] - microseconds)
        previous_distances = np.abs(self.microseconds[(indices - 1).clip(0)] - microseconds)
        indices -= previous_distances < distances
        return indices, np.minimum(distances, previous_distances) <= max(step - 1, 0) // 2

    def merge_if_consistent(self, other: Site) -> bool:
        """Add the rows of `other`, unless a target differs at a time that both have. Return whether it was added."""
        indices, is_shared = self.find_rows(other.microseconds, min(self.step, other.step))
        targets, other_targets = self.targets[indices[is_shared]], other.targets[is_shared]
        is_present = _mark_present_values(targets)
        is_different = _round_values(targets) != _round_values(other_targets)
        if (is_present & _mark_present_values(other_targets) & is_different).any():
            return False
        self.targets[indices[is_shared]] = np.where(is_present, targets, other_targets)
        if not is_shared.all():
            insertion_indices = np.searchsorted(self.microseconds, other.microseconds[~is_shared])
            self.rows = np.insert(self.rows, insertion_indices, other.rows[~is_shared])
            self.microseconds = np.insert(self.microseconds, insertion_indices, other.microseconds[~is_shared])
            self.targets = np.insert(self.targets, insertion_indices, other.targets[~is_shared], axis=0)
        return True


def group_units_by_site(
    timeline: Timeline, microseconds: Microseconds, targets: NDArray[Any], skipped_units: Collection[str]
) -> list[Site | None]:
    """Return the site of each unit; None if it is skipped, has no target, or has a clock that goes back."""
    is_labelled = mark_labelled_rows(targets)
    rows_by_unit = {}
    unit_rows = np.split(np.arange(timeline.size), timeline.unit_starts[1:])
    for unit_index, (name, rows) in enumerate(zip(timeline.units, unit_rows, strict=True)):
        labelled_rows = rows[is_labelled[rows]]
        steps = np.diff(microseconds[labelled_rows])
        if len(labelled_rows) and name not in skipped_units and (steps >= 0).all():
            rows_by_unit[unit_index] = labelled_rows[np.append(True, steps > 0)]

    # Only a site that has one of a unit's readings is compared with it, so the time is linear in the units.
    unit_steps = timeline.steps.nominal[timeline.unit_starts]
    fleet_step = max(int(np.median(unit_steps)), 1)
    keys = pd.DataFrame(_round_values(targets)).assign(slot=(microseconds + fleet_step // 3) // fleet_step)
    row_hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy()
    reading_codes, readings = pd.factorize(row_hashes)
    site_index_by_reading = np.full(len(readings), -1)
    sites: list[Site] = []
    site_by_unit: list[Site | None] = [None] * len(timeline.unit_starts)

    def compute_sort_key(unit_index: int) -> tuple[int, int]:
        """The longest logs define the sites. The order must not depend on the names of the units."""
        rows = rows_by_unit[unit_index]
        return -len(rows), int(row_hashes[rows].sum())

    for unit_index in sorted(rows_by_unit, key=compute_sort_key):
        rows = rows_by_unit[unit_index]
        unit_site = Site(rows, microseconds[rows], targets[rows], int(unit_steps[unit_index]))
        codes = reading_codes[rows]
        candidates = pd.unique(site_index_by_reading[codes]).tolist()
        matches = (index for index in candidates if index >= 0 and sites[index].merge_if_consistent(unit_site))
        site_index = next(matches, len(sites))
        if site_index == len(sites):
            sites.append(unit_site)
        site_index_by_reading[codes[site_index_by_reading[codes] < 0]] = site_index
        site_by_unit[unit_index] = sites[site_index]
    return site_by_unit


def fill_targets(
    targets: NDArray[Any], rows: Indices, microseconds: Microseconds, timeline: Timeline, sites: list[Site | None]
) -> None:
    """Set the `targets` of the ascending `rows` to those of their unit's site, where it has any."""
    for site, unit_rows in zip(sites, np.split(rows, np.searchsorted(rows, timeline.unit_starts[1:])), strict=True):
        if site and len(unit_rows):
            indices, is_shared = site.find_rows(microseconds[unit_rows], site.step)
            targets[unit_rows[is_shared]] = site.targets[indices[is_shared]]


def _round_values(targets: NDArray[Any]) -> NDArray[Any]:
    """One unit's file may hold the targets in single precision."""
    return targets.astype(np.float32) if targets.dtype.kind == "f" else targets


def mark_labelled_rows(targets: NDArray[Any]) -> Mask:
    """Return a mask of the rows that have a target for at least one gas."""
    return np.logical_or.reduce(_mark_present_values(targets), axis=1)


def _mark_present_values(targets: NDArray[Any]) -> Mask:
    return ~np.isnan(targets) if targets.dtype.kind == "f" else targets != ""
