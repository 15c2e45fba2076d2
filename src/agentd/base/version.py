"""agentd's version. The layers below `app` import it from here, since the root leads to the library."""

__version__ = "0.1.0"
