"""Reading what was written for the Rust agentd. `spellings.py` is the table, and no other code knows those words."""
