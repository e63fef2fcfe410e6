"""Gemini CLI. Its readers share `events`. Gemini CLI calls a transcript a chat."""
