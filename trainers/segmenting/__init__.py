"""Turning boxes into masks and polygons."""
