"""The agent CLIs: one folder each, behind `contract.AgentCli` and listed in `registry`.

A CLI describes its setup as reversible edits (`settings.edits`), and `plan` applies or undoes them.
"""
