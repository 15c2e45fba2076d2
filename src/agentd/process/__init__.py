"""The process kernel: spawning, reaping, stopping and restarting children. Standard library only.

Nothing outlives its owner. The owner and its keeper are both subreapers, each watches the other, and the
one that survives kills every descendant.
"""
