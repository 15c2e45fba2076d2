"""The worker: the killable child that holds its agents' transcripts and calls their model."""
