"""Scoring predictions against their ground truth."""
