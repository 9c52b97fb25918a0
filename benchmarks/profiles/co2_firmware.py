"""A CO2 monitor with daily self-calibration, sampled every 10 minutes. Each subclass has one planted bug."""

import math

import numpy as np

OUTDOOR_PPM = 400
SAMPLES_PER_DAY = 144
MAX_DAILY_CORRECTION_PPM = 20


class Co2Monitor:
    """The corrected algorithm. It moves each day's minimum towards `OUTDOOR_PPM`, by no more than the rated drift."""

    max_correction_ppm = 30.0

    def __init__(self):
        self.sample_count = 0
        self.calibrated_offset_ppm = 0.0
        self.correction_ppm = 0.0
        self.daily_minimum_ppm = math.inf

    def predict(self, rows):
        return np.array([self.process_sample(raw_ppm) for raw_ppm in rows[:, 0].tolist()])

    def process_sample(self, raw_ppm):
        self.sample_count += 1
        ppm = raw_ppm + self.calibrated_offset_ppm + self.correction_ppm
        if ppm < self.daily_minimum_ppm:
            self.daily_minimum_ppm = ppm
        if self.sample_count % SAMPLES_PER_DAY == 0:
            correction_ppm = self.correction_ppm + max(OUTDOOR_PPM - self.daily_minimum_ppm, -MAX_DAILY_CORRECTION_PPM)
            self.correction_ppm = min(max(correction_ppm, -self.max_correction_ppm), self.max_correction_ppm)
            self.daily_minimum_ppm = math.inf
        return ppm


class UnboundedSelfCalibration(Co2Monitor):
    """Only the daily correction is limited, so the total grows in a room that never has outdoor air."""

    max_correction_ppm = math.inf


class OutdoorAirAtStartup(Co2Monitor):
    """A first reading below 600 ppm is taken for outdoor air."""

    def process_sample(self, raw_ppm):
        if self.sample_count == 0 and raw_ppm < 600:
            self.calibrated_offset_ppm = OUTDOOR_PPM - raw_ppm
        return super().process_sample(raw_ppm)


class FixedPointOverflow(Co2Monitor):
    """The result is an int16 with 3 fractional bits, which wraps at 4,096 ppm."""

    def process_sample(self, raw_ppm):
        return ((round(super().process_sample(raw_ppm) * 8) + 0x8000) % 0x10000 - 0x8000) / 8


class CommissionedFlagInRam(Co2Monitor):
    """The unlimited calibration on the first day is meant to run once, but its flag is lost at a restart."""

    def process_sample(self, raw_ppm):
        if self.sample_count == SAMPLES_PER_DAY - 1:
            self.calibrated_offset_ppm = OUTDOOR_PPM - self.daily_minimum_ppm
            self.daily_minimum_ppm = OUTDOOR_PPM
        return super().process_sample(raw_ppm)
