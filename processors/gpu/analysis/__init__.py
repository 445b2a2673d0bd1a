"""GPU analysis: pure functions from a workload's columns to its results."""
