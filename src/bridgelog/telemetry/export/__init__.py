"""What leaves the machine: enriched events, the CLIs' own signals and the audit log over OTLP, and `/metrics`.

A feed reads its next batch from the ledger or the audit log, and the sender saves the feed's cursor once the receiver
has answered. Only records that were refused, or whose batch keeps failing, are copied to the outbox.
"""
