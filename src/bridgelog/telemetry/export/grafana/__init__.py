"""Generates the files of `bridgelog grafana init`.

`stack` holds the shared settings, `files` lists the files, and `folder` writes them. Their contents come from
`compose`, `alloy`, `configs` and `dashboard`.
"""
