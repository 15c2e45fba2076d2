"""A seeded simulator: it makes workflows, crashes the supervisor at every write, and fails every call."""
