"""GPU workloads into either store."""
