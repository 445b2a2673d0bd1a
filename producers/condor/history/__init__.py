"""Jobs and runs that have ended, from schedds and from their history files."""
