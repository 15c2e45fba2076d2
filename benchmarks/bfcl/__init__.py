"""How many changed calls `agentd test` catches, over the multi-turn cases of BFCL."""
