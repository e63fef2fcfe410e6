"""Reads transcripts into the ledger, and later only what is new in them.

`finding` lists the files, `files` reads one from its bookmark, `batches` gathers what it says, in this
process or in `helper`, and `run` stores.
"""
