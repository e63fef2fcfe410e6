"""`service install`: has the OS start the daemon.

`unit` says what is to run, `systemd` and `launchd` put that in their own terms, and `plans` makes the `steps`.
"""
