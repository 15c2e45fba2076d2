"""The simulator: the real runtime on a fake clock and a store in memory, which can be crashed at any write."""
