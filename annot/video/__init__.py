"""Reading and writing video, a frame at a time."""
