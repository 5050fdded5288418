"""Files on disk: finding them, reading images, and writing output safely."""
