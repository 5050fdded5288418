"""Pascal VOC XML. Worker processes import this package for `parsing.py`, so it imports nothing."""
