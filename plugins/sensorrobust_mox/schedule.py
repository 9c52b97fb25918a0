"""The keys of `[sensor]`, and the exposures that they define."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats, SensorRequest, SensorRobustError, Truth, parse_options

from .materials import LAST_DAY, REFERENCE_PPM

STEP_S = 5
GAS_S = 2 * 60
EXPOSURE_S = 15 * 60
ROWS_PER_EXPOSURE = EXPOSURE_S // STEP_S
DAY_S = 24 * 3600
MAX_PPM = 10_000
_MAX_EXPOSURES_PER_DAY = DAY_S // EXPOSURE_S

_BEER_ABV = (0.0, 0.5, 4.7, 7.9)
# The headspace of a beer is modelled as ethanol: a constant for its aromas, plus a term proportional to its ABV.
_AROMA_PPM = 12.0
_PPM_PER_ABV = 55.0

Split = Literal["fresh", "train", "validation", "test"]
# For each split, the number of beer exposures on each measurement day.
_BEER_COUNTS_BY_DAY: dict[Split, dict[int, int]] = {
    "fresh": {1: 80},
    "train": {1: 15, 2: 15, 6: 15},
    "validation": {8: 20},
    "test": {26: 22, 30: 22, 37: 21, 51: 21},
}
_DEFAULT_REPEATS = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keys of `[sensor]` for kind "mox"."""

    scenario: Literal["beer", "ethanol"] = "beer"
    channels: tuple[str, ...] = ("*",)
    split: Split = "fresh"
    days: Annotated[tuple[Annotated[int, Meta(ge=1, le=LAST_DAY)], ...], Meta(min_length=1)] | None = None
    repeats: Annotated[int, Meta(ge=1)] | None = None
    ethanol_ppm: Annotated[tuple[Annotated[float, Meta(gt=0, le=MAX_PPM)], ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if self.ethanol_ppm and self.scenario != "ethanol":
            raise SensorRobustError(
                f'`ethanol_ppm` has no effect with scenario = "{self.scenario}". '
                'Remove it, or set scenario = "ethanol".'
            )


def parse_request(request: SensorRequest) -> Options:
    """Parse `[sensor]`. If it has a `profile`, refuse the keys that describe exposures."""
    if request.profile:
        exposure_keys = [key for key in ("repeats", "ethanol_ppm") if request.options.get(key) is not None]
        if request.options.get("scenario") == "beer":
            exposure_keys.append("scenario")
        if exposure_keys:
            key = exposure_keys[0]
            raise SensorRobustError(
                f"{key} = {request.options[key]!r} describes exposures, but `profile` in [sensor] replaces them with "
                f"continuous ethanol. Remove `{key}` or `profile`."
            )
    options = parse_options(Options, request.options, "[sensor]")
    if request.profile and options.days and len(options.days) > 1:
        raise SensorRobustError(
            f"With `profile` in [sensor], `days` must be the one day on which it starts, got {list(options.days)}. "
            "Keep one day, and use early_life_drift for later ones."
        )
    return options


def build_schedule(options: Options) -> tuple[NDArray[np.int64], Floats, Truth]:
    """Cycle through the samples. Return each exposure's day and ethanol in ppm, and the truth of each row."""
    sample_targets: NDArray[Any]
    task: Literal["classification", "regression"]
    target_unit: str | None
    if options.scenario == "beer":
        sample_ppm = _AROMA_PPM + _PPM_PER_ABV * np.array(_BEER_ABV)
        sample_targets = np.array([f"{abv:g}" for abv in _BEER_ABV])
        target_name, task, target_unit = "abv", "classification", None
    else:
        sample_targets = sample_ppm = np.array(options.ethanol_ppm or [REFERENCE_PPM], dtype=float)
        target_name, task, target_unit = "ethanol", "regression", "ppm"
    counts_by_day = _count_exposures_by_day(options, len(sample_ppm))
    days = np.repeat(list(counts_by_day), list(counts_by_day.values()))
    sample_indices = np.arange(len(days)) % len(sample_ppm)
    indices_within_day = np.arange(len(days)) - np.searchsorted(days, days)
    start_s = (days - 1) * DAY_S + indices_within_day * EXPOSURE_S
    truth = Truth(
        names=(target_name,),
        targets=np.repeat(sample_targets[sample_indices], ROWS_PER_EXPOSURE),
        task=task,
        target_unit=target_unit,
        time=np.add.outer(start_s, np.arange(0.0, EXPOSURE_S, STEP_S)).ravel(),
        per_exposure=True,
        columns={"day": np.repeat(days, ROWS_PER_EXPOSURE)},
    )
    return days, sample_ppm[sample_indices], truth


def _count_exposures_by_day(options: Options, sample_count: int) -> dict[int, int]:
    default_counts = _BEER_COUNTS_BY_DAY[options.split]
    if options.scenario == "beer" and not (options.days or options.repeats):
        return default_counts
    repeats = options.repeats or _DEFAULT_REPEATS
    exposures_per_day = repeats * sample_count
    if exposures_per_day > _MAX_EXPOSURES_PER_DAY:
        raise SensorRobustError(
            f"A day has at most {_MAX_EXPOSURES_PER_DAY} exposures of 15 minutes, got {exposures_per_day:,} "
            f"(repeats={repeats} × {sample_count} samples). Reduce `repeats`, and add more `days`."
        )
    return dict.fromkeys(sorted(options.days or default_counts), exposures_per_day)
