"""Documents of a Slurm cluster."""
