"""CSV, plots, the report and atomic writing."""
