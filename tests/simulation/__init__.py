"""A seeded simulator: it makes workflows, and crashes the supervisor at every write to the journal."""
