"""Alerts about the cluster: the rules, their replay on the past, and their delivery."""
