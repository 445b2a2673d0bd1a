"""Ways to run batchscope and the servers it needs."""
