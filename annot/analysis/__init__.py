"""Summaries and metrics."""
