"""The production process: calibration, recalibration, and training with a recipe."""
