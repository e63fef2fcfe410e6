"""The command line.

- `app` is the entry point, `command_table` lists the commands with their modules, and `permissions` says who may
  run each.
- Most other modules hold one group of commands. `checks` has those of `doctor`.
- `client` talks to the daemon, `home_access` changes the home without it, and `output` prints.
- `journal_feed`, `journal_view`, `approval_card` and `terminal` render `watch`, `journal` and `approve`.
- `review` shows the cards in `watch`, and takes its keys.

A module is also imported for help and completion, so a command imports what is heavy when it runs.
"""
