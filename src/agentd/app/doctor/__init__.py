"""`agentd doctor`: trying what a run will need, before the night on which it needs it."""
