"""From predictions to numbers: corrections, groups, metrics, limits and presets."""
