"""The terminal and web clients. They know only the wire."""
