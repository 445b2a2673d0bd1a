"""Samples to minutes, and minutes to roll-ups, over whole columns at a time."""
