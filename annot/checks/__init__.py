"""The dataset linter: its checks, the search for duplicates, and safe repairs."""
