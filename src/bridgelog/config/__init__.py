"""`config.toml`: its model, and a store that reads and edits it.

`model` and `listen` define the settings, and `mistakes` explains invalid ones. `store` reloads and edits the file, with
`tables` to keep comments in place. `version` checks the file's format, and `times` parses durations and dates.
"""
