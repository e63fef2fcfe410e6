"""Commands and file transfers over SSH.

`connector`, `address`, `aliases` and `options` load without asyncssh. `login` reaches a server with the help
of `settings` (with `config_files`), `host_keys` and `credentials`, and `pool` shares logins. `command` runs
what `script` composes, and `stop.sh` ends it. A write runs under `supervise.sh`, and `supervised` looks after it
with `inspect.sh`. `copying` moves files to and from the server's side, which is in `sides`. `clients` and
`matching` are for an `ssh` in an agent's own shell.
"""
