"""Workload folders of ROCm Compute Profiler as chunks of dispatches."""
