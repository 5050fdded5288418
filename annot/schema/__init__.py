"""The one form that every dataset takes inside annot."""
