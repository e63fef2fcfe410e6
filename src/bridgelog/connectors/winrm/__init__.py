"""PowerShell and file transfers over WinRM.

`classifier` classifies what `syntax` parses, with the lists in `cmdlets.toml` and `paths`. Only `transport` and
`session` import pypsrp. `command` runs a script through `console.ps1`, and `transfer` copies files with `files.ps1`.
`connector`, `options` and `address` handle saved connections.
`quoting` quotes a value for its place in PowerShell.
"""
