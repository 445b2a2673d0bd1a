"""Questions to either store."""
