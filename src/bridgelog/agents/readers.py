"""The manifests, under the name that one test still imports."""

from bridgelog.agents.registry import manifests

READERS = manifests()
