"""The one error that the command reports without a traceback."""


class BenchmarkError(Exception):
    """A contestant could not be installed or did not do the work, so no figure can be trusted."""
