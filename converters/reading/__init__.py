"""What every reader shares: from a source's files to a validated dataset."""
