"""The tools that the daemon answers itself, without a target."""
