"""The kinds of step. The docstring of each is its entry in the reference."""
