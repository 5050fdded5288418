"""Which images a model trains on, and how they reach it."""
