"""A vector for each box, and what those say about its class."""
