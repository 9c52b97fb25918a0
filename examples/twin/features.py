import pandas as pd


def changes(readings):
    """Return each resistance's change over 1, 3, 10 and 30 sweeps, because the film never returns to its baseline."""
    return pd.concat([readings.diff(lag).add_suffix(f"_change_{lag}") for lag in (1, 3, 10, 30)], axis=1)
