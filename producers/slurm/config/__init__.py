"""Reads Slurm's configuration files, and finds the mistakes that stop profiling."""
