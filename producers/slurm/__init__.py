"""Slurm's job profiles as samples."""
