"""The agent that samples a compute node and the jobs on it."""
