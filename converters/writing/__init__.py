"""What every writer shares: fitting a dataset to a format, and counting the losses."""
