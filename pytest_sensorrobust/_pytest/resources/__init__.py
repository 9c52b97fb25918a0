"""The specs, models and sensors that a run has loaded, shared by its tests."""
