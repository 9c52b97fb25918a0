"""Convert parsed tables to the signals and ground truth of a recording."""
