"""Parse the keys of a check that describe the production process."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._process.calibration import Calibration
from .._process.fits import Fit
from .._process.process import Process
from .._process.recalibration import Recalibration
from .._scoring.requirement import Requirement
from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.filter_values import parse_quantity, parse_value
from .._types.options import parse_options
from .._types.row_filter import parse_row_filter


@dataclass(frozen=True)
class ProcessOptions:
    calibrate: Any = None
    recalibrate: Any = None
    cross_validate: Literal["unit"] | None = None


@dataclass(frozen=True)
class _CalibrationOptions:
    where: Any
    fit: Any = "line"


@dataclass(frozen=True)
class _RecalibrationOptions:
    using: Any
    every: Any = None
    start: Any = None
    at: Any = None
    fit: Any = "line"


def add_process_options(requirement: Requirement, options: ProcessOptions, base_directory: Path) -> Requirement:
    """Return `requirement` with `options`. `module:function` is looked up in `base_directory`."""
    if options.calibrate is None and options.recalibrate is None and options.cross_validate is None:
        return requirement
    if options.cross_validate and requirement.units:
        raise SensorRobustError(
            f"cross_validate scores the real units, so it cannot take units = {requirement.units}. Use two checks."
        )
    process = Process(is_cross_validated=options.cross_validate is not None)
    if options.calibrate is not None:
        process = replace(process, calibration=_parse_calibration(options.calibrate, base_directory))
    fallbacks: list[Process] = []
    if options.recalibrate is not None:
        schedules = _parse_schedules(options.recalibrate, base_directory)
        process, *fallbacks = (replace(process, recalibration=schedule) for schedule in schedules)
    scoring = replace(requirement.scoring, correction=process)
    return replace(requirement, scoring=scoring, fallback_schedules=tuple(fallbacks))


def _parse_calibration(table: Any, base_directory: Path) -> Calibration:
    options = parse_options(_CalibrationOptions, table, "`calibrate`")
    return Calibration(
        parse_row_filter(options.where, "calibrate.where"), Fit(options.fit, "calibrate", base_directory)
    )


def _parse_schedules(table: Any, base_directory: Path) -> list[Recalibration]:
    """Return one schedule for each interval, the longest first."""
    options = parse_options(_RecalibrationOptions, table, "`recalibrate`")
    schedule = Recalibration(
        fit=Fit(options.fit, "recalibrate", base_directory), using=duration_seconds(options.using, "using")
    )
    if options.at is not None:
        return [_add_start_times(schedule, options)]
    if options.every == []:
        raise SensorRobustError(
            "recalibrate.every is an empty list. Give it periods, or remove it for a single co-location."
        )
    start = None
    if options.start is not None:
        start = duration_seconds(options.start, "start", allow_zero=True)
    if options.every is None:
        return [replace(schedule, start=start or 0.0)]

    periods = options.every if isinstance(options.every, list) else [options.every]
    intervals = sorted({duration_seconds(period, "every") for period in periods}, reverse=True)
    if intervals[-1] <= schedule.using:
        raise SensorRobustError(
            f"recalibrate.using must be less than recalibrate.every, got using={options.using!r} and "
            f"every={options.every!r}. No row would be left to score: shorten `using`."
        )
    return [
        replace(schedule, every=every, start=every if start is None else start, is_candidate=len(intervals) > 1)
        for every in intervals
    ]


def _add_start_times(schedule: Recalibration, options: _RecalibrationOptions) -> Recalibration:
    if options.every is not None or options.start is not None:
        raise SensorRobustError("recalibrate.at lists the co-locations. Remove `every` and `start`.")
    values = list(options.at) if np.ndim(options.at) else [options.at]
    if not values:
        raise SensorRobustError("recalibrate.at is an empty list. Give it dates, such as [2004-09-01, 2004-12-01].")
    key = "recalibrate.at"
    return replace(schedule, at=tuple(parse_quantity(parse_value(value, key), key) for value in values))
