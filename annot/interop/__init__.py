"""To and from the objects of other libraries: DataFrames, torch datasets and models' outputs."""
