"""Cases: a run against recorded answers, with expectations. This is `agentd test`, and `agentd runs export`."""
