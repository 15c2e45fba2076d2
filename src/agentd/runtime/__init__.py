"""The supervisor: it drives the core, carries out its effects, and never calls a model itself."""
