"""Says what a shell command would do, from its syntax tree.

`parser`, `lines` and `scanner` make the tree. `walker` follows it, and `expansion` turns its words into arguments, with
`marks` for what is not known yet. `commands` judges each argv: by `data/programs/` (through `catalog` and `usage`),
by `analysers` for programs with a language of their own, and by `runners` for those that start others.
"""
