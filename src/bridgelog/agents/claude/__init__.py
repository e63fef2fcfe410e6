"""Claude Code. Its readers share `events` for prompts and keys, and `tools` for tool calls."""
