"""The families of models. `base.py` says what a family is, and `registry.py` lists them."""
