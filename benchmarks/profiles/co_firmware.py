"""A CO alarm on an electrochemical cell, sampled once a minute. Each subclass has one planted bug."""

from collections import deque
from statistics import median

import numpy as np

ADC_MAX_COUNTS = 4095
ZERO_COUNTS = 400
COUNTS_PER_PPM = 3
ALARM_PPM = 45
CLEAR_PPM = 38
CONFIRM_MINUTES = 5


class CoAlarm:
    """The corrected algorithm. Its output is in ppm, and is above `ALARM_PPM` exactly while the alarm sounds."""

    max_zero_correction_ppm = 3.0

    def __init__(self):
        self.uptime_minutes = 0
        self.window = deque([0.0] * 4, maxlen=4)
        self.filtered_ppm = 0.0
        self.calibrated_zero_ppm = 0.0
        self.zero_correction_ppm = 0.0
        self.confirm_count = 0
        self.is_sounding = False

    def predict(self, rows):
        return np.array([self.process_sample(counts) for counts in rows[:, 0].tolist()])

    def process_sample(self, counts):
        self.uptime_minutes += 1
        if 0 < counts < ADC_MAX_COUNTS:
            self.filter_reading((counts - ZERO_COUNTS) / COUNTS_PER_PPM)
        else:
            self.reject_reading()
        ppm = self.filtered_ppm - self.calibrated_zero_ppm - self.zero_correction_ppm
        if ppm < 10:
            correction = self.zero_correction_ppm + ppm / 60
            if abs(correction) <= self.max_zero_correction_ppm:
                self.zero_correction_ppm = correction
        self.confirm_count = self.confirm_count + 1 if ppm > ALARM_PPM else 0
        if self.is_sounding:
            self.is_sounding = not self.should_clear(ppm)
        else:
            self.is_sounding = self.should_sound(ppm)
        if self.is_sounding:
            return max(ppm, ALARM_PPM + 1)
        return min(ppm, ALARM_PPM - 1)

    def filter_reading(self, ppm):
        """Follow a change only if all 4 readings in `window` show it, which rejects a burst of 3."""
        self.window.append(ppm)
        if ppm > self.filtered_ppm:
            self.filtered_ppm = max(self.filtered_ppm, min(self.window))
        else:
            self.filtered_ppm = min(self.filtered_ppm, max(self.window))

    def reject_reading(self):
        self.window.append(self.filtered_ppm)

    def should_sound(self, ppm):
        return self.confirm_count >= CONFIRM_MINUTES

    def should_clear(self, ppm):
        return ppm < CLEAR_PPM


class UnboundedZeroTracking(CoAlarm):
    """The zero follows any reading below 10 ppm, with no limit on the total, so it absorbs a slow ramp."""

    max_zero_correction_ppm = float("inf")


class AutoZeroAtStartup(CoAlarm):
    """A first reading below 30 ppm is taken for the cell's offset."""

    def filter_reading(self, ppm):
        if self.uptime_minutes == 1 and ppm < 30:
            self.calibrated_zero_ppm = ppm
        super().filter_reading(ppm)


class ClearNeedsFallingSlope(CoAlarm):
    """The alarm clears only while the reading falls by 2 ppm a minute, so a slow decay leaves it on."""

    previous_ppm = 0.0

    def should_clear(self, ppm):
        decrease_ppm, self.previous_ppm = self.previous_ppm - ppm, ppm
        return ppm < CLEAR_PPM and decrease_ppm > 2


class EscalationWithoutExit(CoAlarm):
    """After 6 h of gas the alarm enters an escalated state, which has no transition back."""

    is_escalated = False

    def should_clear(self, ppm):
        self.is_escalated |= self.confirm_count >= 360
        return ppm < CLEAR_PPM and not self.is_escalated


class RearmNeedsCleanAir(CoAlarm):
    """After an alarm, it is armed again only below 10 ppm, so a background level disables it."""

    is_armed = True

    def should_sound(self, ppm):
        self.is_armed |= ppm < 10
        return self.is_armed and super().should_sound(ppm)

    def should_clear(self, ppm):
        self.is_armed = False
        return super().should_clear(ppm)


class DeadlinePastTimerWrap(CoAlarm):
    """The clock is a uint16 of seconds and the deadline is wider, so one set just before 18.2 h is never reached."""

    deadline_seconds = 0

    def should_sound(self, ppm):
        clock_seconds = self.uptime_minutes * 60 & 0xFFFF
        if self.confirm_count == 1:
            self.deadline_seconds = clock_seconds + (CONFIRM_MINUTES - 1) * 60
        return self.confirm_count > 0 and clock_seconds >= self.deadline_seconds


class FullEventLog(CoAlarm):
    """The log has 8 entries. When it is full, the error path returns before the siren starts."""

    event_count = 0

    def should_sound(self, ppm):
        if not super().should_sound(ppm) or self.event_count == 8:
            return False
        self.event_count += 1
        return True


class SignedAlarmTimer(CoAlarm):
    """The minimum sounding time is counted in an int8, which is negative from 128 to 255 minutes."""

    sounding_minutes = 0

    def should_sound(self, ppm):
        self.sounding_minutes = 0
        return super().should_sound(ppm)

    def should_clear(self, ppm):
        self.sounding_minutes = (self.sounding_minutes + 129) % 256 - 128
        return ppm < CLEAR_PPM and self.sounding_minutes >= 3


class AlarmStateInRam(CoAlarm):
    """The alarm starts on a rising edge. A restart in gas loses the state, and no edge follows."""

    has_seen_low_reading = False

    def should_sound(self, ppm):
        is_filter_settled = self.uptime_minutes >= len(self.window)
        self.has_seen_low_reading |= is_filter_settled and ppm <= ALARM_PPM
        return self.has_seen_low_reading and super().should_sound(ppm)


class FastPathOnShortMedian(CoAlarm):
    """Above 300 ppm it sounds at once, from a median of 3 that rejects only single spikes."""

    def should_sound(self, ppm):
        if self.window[-1] > 300 and median(list(self.window)[-3:]) > 300:
            return True
        return super().should_sound(ppm)


class AutoZeroAfterRailFault(CoAlarm):
    """Five readings at the ADC's rail are taken for a cell replacement, and the next one for the new cell's zero."""

    rejected_count = 0

    def reject_reading(self):
        self.rejected_count += 1
        super().reject_reading()

    def filter_reading(self, ppm):
        if self.rejected_count >= 5:
            self.calibrated_zero_ppm = ppm
        self.rejected_count = 0
        super().filter_reading(ppm)


class StaleReferenceAfterDropout(CoAlarm):
    """After a dropout, a reading must be within 50 ppm of the last one before it. That test has no timeout."""

    previous_ppm = 0.0
    repeat_count = 0

    def filter_reading(self, ppm):
        if ppm == self.previous_ppm:
            self.repeat_count += 1
        elif self.repeat_count >= 3 and abs(ppm - self.previous_ppm) > 50:
            self.reject_reading()
        else:
            self.previous_ppm, self.repeat_count = ppm, 0
            super().filter_reading(ppm)
