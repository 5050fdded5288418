"""Finding a dataset's files, wherever they lie, and recognising them again."""
