"""How facts reach the ledger. The daemon only passes bytes on: a worker process parses, writes and queries."""
