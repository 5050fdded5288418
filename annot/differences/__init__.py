"""Comparing two labellings of the same images."""
