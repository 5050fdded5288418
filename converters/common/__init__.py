"""What every reader and writer shares."""
