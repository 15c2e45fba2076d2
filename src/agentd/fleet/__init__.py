"""The `temporal` engine: replicas that share a PostgreSQL store, and one Temporal workflow for each run.

Each replica runs the loop of one machine, on a mirror of what they share. Temporal delivers each run to a replica,
notices that replica's death, and keeps the run's timer. What has happened is in the store alone.
"""
