"""Generates the files of `bridgelog grafana init`.

`stack` holds the shared settings, and `files` lists and writes the files. Their contents come from `compose`,
`alloy`, `configs` and `dashboard`.
"""
