"""`service install`: has the OS start the daemon.

`plans` builds the `steps` that install or remove the service, and `managers` has those for systemd and launchd.
"""
