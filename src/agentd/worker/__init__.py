"""The worker: the killable child that holds an agent's transcript and calls its model."""
