"""The target of Slurm's InfluxDB plugin: samples of steps that are still running."""
