"""HTCondor job and slot ads, from files or from a live pool."""
