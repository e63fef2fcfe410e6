"""Watches for remote commands that an agent runs in its own shell, bypassing the bridge. Only hooks report them.

`detector` takes each hook's observations. `commands` finds the remote commands in a script, `steering` matches them
to saved connections and words the advice, and `entries` keeps their journal entries. Nothing is written to disk.
"""
