"""The dataset linter: its checks, and the safe repairs."""
