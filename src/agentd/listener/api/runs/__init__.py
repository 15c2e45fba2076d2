"""The views of one run, which are made of its records."""
