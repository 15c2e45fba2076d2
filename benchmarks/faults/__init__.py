"""What agentd and its peers each do when something goes wrong: `python -m benchmarks.faults`."""
