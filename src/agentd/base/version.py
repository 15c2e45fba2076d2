"""The version, for the modules that the root's own API leads to. They cannot import it from there."""

__version__ = "0.1.0"
