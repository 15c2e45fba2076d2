"""How many of AgentDojo's tasks need no approval, and how many of its injections land on a model that always obeys."""
