"""The job and slot records of Fifemon, and its two indices."""
