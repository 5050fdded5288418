"""Finding likely faults in labels with the help of a model."""
