"""HTCondor ads as searchable documents."""
