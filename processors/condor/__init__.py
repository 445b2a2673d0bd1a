"""Polls of an HTCondor pool, reduced to statistics and to points at Fifemon's paths."""
