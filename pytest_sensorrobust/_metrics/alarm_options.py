"""The `alarm` table of a check."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.cache import cache_per_instance
from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.metric import Series
from .._types.options import parse_finite_number
from .runs import Mask


@dataclass(frozen=True, kw_only=True)
class AlarmOptions:
    """The definition of an event and of an active alarm. Fields are normalised, so equivalent tables are equal.

    JSON reports store the names and the order of the fields.
    """

    above: float | None = None
    at: float | None = None
    on: tuple[str | int, ...] | str | int | None = None
    hold: Any = 0
    grace: Any = 0
    min_duration: Any = 0
    quiet_below: float | None = None

    def __post_init__(self) -> None:
        self._validate_keys()
        normalised: dict[str, object] = {
            key: duration_seconds(getattr(self, key), key, allow_zero=True) for key in ("hold", "grace", "min_duration")
        }
        if self.on is None:
            normalised["above"] = normalised["at"] = parse_finite_number(self.above, "`above`")
            if self.at is not None:
                normalised["at"] = parse_finite_number(self.at, "`at`")
        elif isinstance(self.on, tuple):
            normalised["on"] = tuple(sorted(set(map(str, self.on))))
        else:
            normalised["on"] = (str(self.on),)
        vars(self).update(normalised)
        if self.quiet_below is not None:
            vars(self)["quiet_below"] = self._parse_quiet_below()

    def _parse_quiet_below(self) -> float:
        quiet_below = parse_finite_number(self.quiet_below, "`quiet_below`")
        if self.above is None:
            raise SensorRobustError(
                f"`quiet_below` requires a numeric target and `above`, got quiet_below={quiet_below:g} and "
                f"on={self.on!r}. Remove it: every class that is not in `on` is quiet."
            )
        if quiet_below >= self.above:
            raise SensorRobustError(
                f"`quiet_below` must be less than `above`, got quiet_below={quiet_below:g} and above={self.above:g}. "
                "Lower it, or remove it so that every target up to `above` is quiet."
            )
        return quiet_below

    def _validate_keys(self) -> None:
        has_threshold_only = self.above is not None and self.on is None
        has_classes_only = self.on is not None and self.on != () and self.above is None and self.at is None
        if not (has_threshold_only or has_classes_only):
            raise SensorRobustError(
                "`alarm` must have either a threshold or classes, "
                f"got above={self.above!r}, at={self.at!r} and on={self.on!r}. "
                "Set a threshold as in { above = 50 }, and add `at` if the alarm activates at a different value; "
                'or set classes as in { on = ["smoke"] }.'
            )

    def is_event(self, targets: NDArray[Any]) -> Mask:
        if self.on is None:
            return targets > self.above
        return np.isin(targets, self.on)

    def list_stored_keys(self) -> list[str]:
        """Return the keys in `Point.settings`. Stored reports lack the later ones, so those appear only if set."""
        keys = ["above", "at", "on", "hold", "grace"]
        if self.min_duration:
            keys.append("min_duration")
        if self.quiet_below is not None:
            keys.append("quiet_below")
        return keys


ALARM_OPTIONS = ("alarm", AlarmOptions)


def mark_triggered_rows(options: AlarmOptions, predictions: NDArray[Any], targets: NDArray[Any]) -> Mask:
    """Return a mask of the `predictions` that trigger the alarm. Raise if `options` do not suit the `targets`."""
    has_class_target = targets.dtype.kind not in "fiu"
    if options.on is None:
        if has_class_target:
            raise SensorRobustError(
                f"`alarm` must name classes if the target has class labels, got above={options.above:g}. "
                "Set `on` instead of `above`."
            )
        return predictions > options.at
    if not has_class_target:
        raise SensorRobustError(
            f"`alarm` must have a threshold if the target is numeric, got on={options.on!r}. "
            'Set `above` instead of `on`, or set task = "classification" in [sensor].'
        )
    return options.is_event(predictions)


@cache_per_instance
def get_alarm_masks(series: Series) -> tuple[Mask, Mask]:
    """Return masks of the rows whose target is an event, and of the rows whose prediction triggers the alarm."""
    is_triggered = mark_triggered_rows(series.options, series.predictions, series.reference)
    return series.options.is_event(series.reference), is_triggered
