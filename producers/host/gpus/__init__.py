"""The GPUs of a node: how busy each is, and which job has it."""
