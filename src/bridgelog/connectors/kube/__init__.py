"""Kubernetes, through the user's own kubectl.

`invocation` parses the arguments as kubectl does, and `classifier` classifies them. `job` runs kubectl (`process`) on
a private copy of the local files that they name (`files`, `cp`), and masks Secrets' values (`secrets`, `filters`).
`capture` previews a write and keeps its old objects, from a `dry_run` through `api`. `objects` compares them, `effects`
describes the change, `reversibility` says whether it can be undone, and `undo` does that.
`connector`, `options` and `kubeconfig` handle saved connections. `clients` parses a `kubectl` in an agent's own shell.
"""
