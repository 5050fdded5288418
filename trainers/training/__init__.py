"""Fine-tuning a model into a run folder.

A run starts in `api.py`. `setup.py` builds its model, `loop.py` goes through the epochs at the pace
that `schedule.py` sets, and `step.py` takes each step.
"""
