"""OTLP requests, from their bytes to plain records."""
