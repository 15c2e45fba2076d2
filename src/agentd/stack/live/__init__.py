"""The part of `agentd stack` that lives in the daemon."""
