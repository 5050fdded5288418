"""Showing a model to others: a demo page, and the Hugging Face Hub."""
