"""Matching the images, classes and pixels of predictions to their ground truth."""
