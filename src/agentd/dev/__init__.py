"""`agentd dev`: processes and reverse proxies, kept by a daemon so that they outlive their client."""
