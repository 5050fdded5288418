"""Choosing which images to label, round after round."""
