"""Analysis of GPU workloads. Nothing here imports Faust."""
