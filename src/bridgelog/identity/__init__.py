"""Who is calling: people, their agents and sessions, and their credentials.

- `directory` opens `bridgelog.db`, with its `people`, `agents`, `os_users`, `browsers` and `oauth_sessions`.
- `admin` makes the changes that people ask for, and `reserved_names` protects the local agents' names.
- `sessions` lists the connected agents, and `tokens` makes and hashes tokens.
"""
