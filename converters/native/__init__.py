"""annot's own format."""
