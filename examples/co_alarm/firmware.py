"""Two algorithms for a CO alarm. Each returns a level in ppm, and the alarm triggers above 38."""

import numpy as np

ZERO_NA = 10
NA_PER_PPM = 2
UPTAKE_RATE = 10 / 3600  # Per reading: a time constant of one hour.


class Threshold:
    """Returns the unfiltered concentration, so it triggers immediately, also on a pulse of an interfering gas."""

    def compute_level(self, ppm):
        return ppm

    def predict(self, rows):
        return np.array([self.compute_level((nanoamps - ZERO_NA) / NA_PER_PPM) for nanoamps in rows[:, 0].tolist()])


class Dose(Threshold):
    """Low-pass filters the concentration to model uptake in blood: a higher concentration triggers it earlier."""

    def __init__(self):
        self.dose = 0.0

    def compute_level(self, ppm):
        self.dose += UPTAKE_RATE * (ppm - self.dose)
        return self.dose
