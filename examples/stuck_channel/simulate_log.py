"""Write log.csv: a simulated NO2 monitor with two cells, read every ten minutes for four weeks."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
timestamps = pd.date_range("2026-03-01", periods=28 * 144, freq="10min")
slow_variation = np.convolve(rng.standard_normal(len(timestamps) + 143), np.hanning(144), "valid")
daily_cycle = np.sin(2 * np.pi * np.arange(len(timestamps)) / 144)
no2 = 30 * np.exp(0.4 * slow_variation / slow_variation.std() + 0.4 * daily_cycle)
columns = {
    "time": timestamps,
    "cell_a_nA": rng.normal(-0.40 * no2, 0.8),
    "cell_b_nA": rng.normal(-0.32 * no2, 0.8),
    "ref_no2": no2,
}
pd.DataFrame(columns).to_csv(Path(__file__).with_name("log.csv"), index=False, float_format="%.3f")
