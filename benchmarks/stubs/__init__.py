"""The loopback servers that every contestant talks to. Each sample gets fresh ones."""
