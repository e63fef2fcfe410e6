"""Secrets at rest and in memory.

`vault` encrypts them in `vault.json`, and `keys` keeps its master key. `secret` is the type that holds one in memory.
`named` has the secrets that agents use by name. `version` checks the file's format without loading the ciphers.
"""
