"""Codex. Its readers share `events` for keys, and `tools` for tool calls. Codex calls a transcript a rollout."""
