"""Per-minute monitoring of HTCondor and Slurm clusters.

`batchscope.api` is the Python interface. Every other module is internal, and may change in any release.
"""
