"""Two models with the same predictions. Each takes windows of shape (samples, rows, cells)."""

import numpy as np

SENSITIVITIES = np.array([-0.40, -0.32])  # nA per ppb
HALF_WIDTH = 2.7  # ppb: 1.645 standard deviations of the noise, for a 90 % interval


def predict_silently(windows):
    no2 = (windows[:, -1] / SENSITIVITIES).mean(axis=1)
    return {"prediction": no2, "lower": no2 - HALF_WIDTH, "upper": no2 + HALF_WIDTH}


def predict_with_flag(windows):
    # A working cell is noisy, so one that repeats its reading is stuck.
    is_stuck = np.ptp(windows, axis=1) == 0
    return predict_silently(windows) | {"fault": is_stuck.any(axis=1)}
