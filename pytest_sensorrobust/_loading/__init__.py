"""Load specs, models, sensors, user code and plugins."""
