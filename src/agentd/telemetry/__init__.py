"""Telemetry: events on stderr, as JSON lines or as text for a person."""
