"""Job facts and node states, from squeue, sacct, sinfo and scontrol."""
