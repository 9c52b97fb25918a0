"""Measurement of unit-to-unit variation and temporal drift, and generation of virtual units."""
