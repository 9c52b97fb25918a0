"""CSV, TSV and text logs."""
