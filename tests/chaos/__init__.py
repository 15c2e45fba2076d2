"""A real daemon under traffic takes random faults. Then the tool server's ledger is held against what it accepted."""
