"""Checks the servers that the settings name. Nothing here creates or stores anything."""
