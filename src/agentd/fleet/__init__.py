"""The `temporal` engine: replicas that share one store, and one Temporal workflow for each run.

Temporal decides where and when things happen, and notices a replica's death. What has happened is in the store alone.
"""
