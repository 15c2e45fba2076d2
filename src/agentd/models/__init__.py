"""Calling model endpoints: dialects, retries and failover. Only workers import this."""
