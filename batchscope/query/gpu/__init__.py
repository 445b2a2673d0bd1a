"""Stored GPU workloads and their analysis."""
