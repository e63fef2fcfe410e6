"""Registers Bridgelog in an agent CLI's settings files, and leaves the rest of each file as it was.

A CLI implements `contract` by returning `edits`, which `plan` applies or undoes. `document` holds a file while it
is changed, through `json_syntax` or `toml_syntax`. `exporter` gives the endpoint and token for its telemetry.
"""
