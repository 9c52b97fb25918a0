"""Write fleet.csv: twelve simulated NO2 monitors, in an end-of-line chamber and then co-located for four weeks."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
timestamps = pd.date_range("2026-03-01", periods=28 * 24, freq="h")
elapsed_hours = np.arange(len(timestamps))


def sample_smooth_noise() -> np.ndarray:
    """Return low-pass filtered noise with a standard deviation of 1."""
    smooth_noise = np.convolve(rng.standard_normal(len(timestamps) + 23), np.hanning(24), "valid")
    return smooth_noise / smooth_noise.std()


no2 = 25 * np.exp(0.4 * sample_smooth_noise() + 0.4 * np.sin(2 * np.pi * elapsed_hours / 12))
temperature = 12 + 5 * np.sin(2 * np.pi * elapsed_hours / 24) + 2 * sample_smooth_noise()
# The first eight hours are the two points of the calibration.
step = np.full(len(timestamps), "field")
step[:4], no2[:4] = "zero", 0
step[4:8], no2[4:8] = "span", 80
temperature[:8] = 15

unit_tables = []
for serial_number in range(1, 13):
    # The cell's offset, gain and temperature slope differ between units.
    cell = rng.normal(0, 4) - rng.lognormal(0, 0.1) * 0.4 * no2 + rng.normal(0.3, 0.02) * temperature
    columns = {
        "step": step,
        "cell_nA": rng.normal(cell, 0.2),
        "T": rng.normal(temperature + rng.normal(0, 0.3), 0.1),
        "ref_no2": no2,
    }
    unit_tables.append(pd.DataFrame({"time": timestamps, "unit": f"box{serial_number:02}"} | columns))
pd.concat(unit_tables).to_csv(Path(__file__).with_name("fleet.csv"), index=False, float_format="%.2f")
