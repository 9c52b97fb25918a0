"""Two hand-written baseline trackers for a MOX sensor, whose resistance falls in gas.

Each estimates the baseline, the resistance in clean air, and returns the relative drop below it.
"""

import numpy as np

RISE_RATE = 0.2  # Per sample. Gas only lowers the resistance, so a higher reading is treated as cleaner air.
FALL_RATE = 0.0005  # Slow enough that a gas event does not become the baseline.


class Tracker:
    """Uses unfiltered readings. One upward spike raises its baseline, and it then reports gas for hours."""

    def __init__(self):
        self.baseline = None

    def filter_reading(self, resistance):
        return resistance

    def predict(self, rows):
        relative_drops = np.empty(len(rows))
        for index, raw_resistance in enumerate(rows[:, 0].tolist()):
            resistance = self.filter_reading(raw_resistance)
            if self.baseline is None:
                self.baseline = resistance
            rate = RISE_RATE if resistance > self.baseline else FALL_RATE
            self.baseline += rate * (resistance - self.baseline)
            relative_drops[index] = max(1 - resistance / self.baseline, 0)
        return relative_drops


class MendedTracker(Tracker):
    """Uses the median of the last five readings, which rejects a single spike."""

    def __init__(self):
        super().__init__()
        self.recent_readings = []

    def filter_reading(self, resistance):
        self.recent_readings = [*self.recent_readings[-4:], resistance]
        return sorted(self.recent_readings)[(len(self.recent_readings) - 1) // 2]
