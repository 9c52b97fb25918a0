"""A solvent detector on a MOX sensor, sampled once a minute. Each subclass has one planted bug."""

import math

import numpy as np

FACTORY_BASELINE_KILOHMS = 200.0
SENSITIVITY_PER_PPM = 0.1
HUMIDITY_COEFFICIENT = 0.012
REFERENCE_HUMIDITY = 50.0
MAX_BASELINE_CHANGE = 0.03
CLEAN_AIR_PPM = 3


class VocDetector:
    """The corrected algorithm. Its output is in ppm, and its baseline stays within 3 % of the calibrated one."""

    def __init__(self):
        self.uptime_minutes = 0
        self.calibrated_kilohms = self.baseline_kilohms = FACTORY_BASELINE_KILOHMS

    def predict(self, rows):
        return np.array([self.process_sample(kilohms, humidity) for kilohms, humidity in rows.tolist()])

    def process_sample(self, kilohms, humidity):
        self.uptime_minutes += 1
        kilohms *= math.exp(HUMIDITY_COEFFICIENT * self.compute_humidity_offset(humidity))
        ppm = ((self.baseline_kilohms / kilohms) ** 2 - 1) / SENSITIVITY_PER_PPM
        self.update_baseline(kilohms, ppm)
        return ppm

    def compute_humidity_offset(self, humidity):
        return humidity - REFERENCE_HUMIDITY

    def update_baseline(self, kilohms, ppm):
        if ppm < CLEAN_AIR_PPM:
            baseline_kilohms = self.baseline_kilohms + (kilohms - self.baseline_kilohms) / 120
            if abs(baseline_kilohms / self.calibrated_kilohms - 1) <= MAX_BASELINE_CHANGE:
                self.baseline_kilohms = baseline_kilohms


class UngatedBaseline(VocDetector):
    """The baseline is a moving average over 12 h that also runs in gas."""

    def update_baseline(self, kilohms, ppm):
        self.baseline_kilohms += (kilohms - self.baseline_kilohms) / 720


class GatingTimeout(VocDetector):
    """The baseline is frozen in gas, but after 8 h without clean air the current reading replaces it."""

    gated_minutes = 0

    def update_baseline(self, kilohms, ppm):
        self.gated_minutes = 0 if ppm < CLEAN_AIR_PPM else self.gated_minutes + 1
        if self.gated_minutes == 480:
            self.calibrated_kilohms = self.baseline_kilohms = kilohms
        super().update_baseline(kilohms, ppm)


class BaselineFromFirstSample(VocDetector):
    """The first reading is taken for clean air."""

    def update_baseline(self, kilohms, ppm):
        if self.uptime_minutes == 1:
            self.calibrated_kilohms = self.baseline_kilohms = kilohms
        super().update_baseline(kilohms, ppm)


class OverrangeFlagNeverCleared(VocDetector):
    """Above 90 ppm a flag forces the output to full scale, and no code resets it."""

    is_overrange = False

    def process_sample(self, kilohms, humidity):
        ppm = super().process_sample(kilohms, humidity)
        self.is_overrange |= ppm > 90
        return max(ppm, 100.0) if self.is_overrange else ppm


class ReferenceHumidityInRam(VocDetector):
    """The baseline is stored in flash, but the humidity that it refers to is read again at each start."""

    reference_humidity = REFERENCE_HUMIDITY

    def compute_humidity_offset(self, humidity):
        if self.uptime_minutes == 1:
            self.reference_humidity = humidity
        return humidity - self.reference_humidity


class SlowHumidityFilter(VocDetector):
    """The humidity is smoothed over 20 minutes and the resistance is not, so a large step looks like gas."""

    smoothed_humidity = REFERENCE_HUMIDITY

    def compute_humidity_offset(self, humidity):
        if self.uptime_minutes == 1:
            self.smoothed_humidity = humidity
        self.smoothed_humidity += (humidity - self.smoothed_humidity) / 20
        return self.smoothed_humidity - REFERENCE_HUMIDITY


class HumidityStepRejected(VocDetector):
    """A humidity more than 60 points from the last accepted one is discarded as a bus error, however long it lasts."""

    accepted_humidity = REFERENCE_HUMIDITY

    def compute_humidity_offset(self, humidity):
        if abs(humidity - self.accepted_humidity) <= 60:
            self.accepted_humidity = humidity
        return self.accepted_humidity - REFERENCE_HUMIDITY


class ShortHumidityTable(VocDetector):
    """The compensation table covers 20 to 80 % RH, and a step beyond it gets the entry at its end."""

    def compute_humidity_offset(self, humidity):
        return min(max(humidity, 20), 80) - REFERENCE_HUMIDITY
