"""One thin adapter for each family of models."""
