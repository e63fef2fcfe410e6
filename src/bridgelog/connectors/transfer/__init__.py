"""File transfers, shared by the connectors that copy files.

`tool` defines `ssh_transfer`, `actions` classifies a call for the guard, and `job` runs it. `tree` lists the source,
and `copier` copies it between two implementations of `filesystem`. A `download` goes first to `staging`, where
`scanning` looks for secrets in it.
"""
