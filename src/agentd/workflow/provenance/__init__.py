"""What a run has read, and where each address in it came from. It is folded from the run's records."""
