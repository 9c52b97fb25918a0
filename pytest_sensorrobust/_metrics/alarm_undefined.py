"""Explain why the target leaves an alarm metric undefined, whatever the model predicts."""

from .._types.durations import format_duration
from .alarm_events import Events
from .alarm_options import AlarmOptions
from .elapsed_time import format_microseconds


def explain_absent_events(events: Events, options: AlarmOptions, *, is_group: bool) -> str:
    min_duration_text = f"`min_duration` = {format_duration(options.min_duration)}"
    if is_group and len(events.onset_times):
        subject = f"event that lasts {min_duration_text}" if options.min_duration else "event"
        return f"no {subject} starts in this group. Set `by` so that each group has an event"
    if len(events.short_durations):
        max_duration = events.short_durations.max()
        if not max_duration:
            return f"every event has a duration of 0, as exposures do. Remove {min_duration_text}"
        return (
            f"every event is shorter than {min_duration_text}: the longest of {len(events.short_durations):,} lasts "
            f"{format_microseconds(max_duration)}. Add a longer event or lower `min_duration`; if noise in the target "
            "splits the events, smooth the target"
        )
    condition = f"is above {options.above:g}" if options.on is None else f"is {_format_classes(options)}"
    return f"there is no event: no scored target {condition}. For clean air, limit only false alarms"


def _format_classes(options: AlarmOptions) -> str:
    assert isinstance(options.on, tuple)
    return " or ".join(map(str, options.on))


def explain_absent_onsets(options: AlarmOptions) -> str:
    if not options.min_duration and options.quiet_below is None:
        return "the onset of no event is known"
    return (
        "no event starts directly after a quiet row, so earlier gas may explain an early alarm. "
        "Add a step from clean air that has lasted longer than `grace`"
    )


def explain_absent_quiet_rows(options: AlarmOptions) -> str:
    clean_air = "clean air"
    if options.quiet_below is not None:
        clean_air = f"a target of at most `quiet_below` = {options.quiet_below:g}"
    return (
        f"there is no quiet row on which the alarm could sound. Add {clean_air} that lasts longer than `hold`, "
        "or shorten `grace`"
    )
