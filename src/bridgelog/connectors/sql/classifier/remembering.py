"""Agents send the same SQL again and again, so what is worked out from its text alone is kept."""

from bridgelog.core.cache import remembering

remembered = remembering(texts=256, longest=4096)
