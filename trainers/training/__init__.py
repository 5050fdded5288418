"""Fine-tuning a model into a run folder."""
