"""Finding copies of one photograph, and images that belong together."""
