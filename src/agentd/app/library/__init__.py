"""agentd as a library: what `agentd.run` and `agentd.connect` are made of."""
