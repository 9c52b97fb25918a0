"""Profile a data file for `sensorrobust inspect` and `sensorrobust init`."""
