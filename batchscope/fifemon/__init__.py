"""Takes the place of Fifemon's probe and record scripts."""
