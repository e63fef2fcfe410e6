"""Decodes OTLP requests into plain `records`.

`decoding` walks a request, `codecs` and `json_messages` cover its two encodings, and `wire` has limits and replies.
"""
