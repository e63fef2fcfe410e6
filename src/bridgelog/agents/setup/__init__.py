"""Changes other programs' settings files, and leaves the rest of each file as it was."""
