"""The journal: one append-only stream of records for each run."""
