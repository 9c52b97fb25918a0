"""Parse time columns into one timestamp per row."""
