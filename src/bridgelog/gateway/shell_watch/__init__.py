"""Remote commands that an agent types into its own shell, round the bridge. Hooks are all that sees them.

`commands` has each connector's `Clients` read its own command lines. `matching` finds their saved connections,
`lookout` takes the hooks' events and steers, and `entries` keeps the journal. None of this is written to disk.
"""
