"""CSV tables with one row for each box."""
