"""Lists and reports of jobs."""
