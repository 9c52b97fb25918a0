"""The `sensorrobust` command."""
