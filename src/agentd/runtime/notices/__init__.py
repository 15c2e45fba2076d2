"""Telling a person: what is worth a message, the outbox that keeps it, and the channels that carry it."""
