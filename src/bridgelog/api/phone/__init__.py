"""The journal on a paired phone, end-to-end encrypted.

`listener` opens the port at an `address`. `routes` serves the page there, and exchanges frames by long polling.
`channel_registry` accepts handshakes (`noise`) from the phones that `pairing` and `devices` know, and opens a
`channel` for each. On a channel, a `session` streams the journal, with the state and cards `masked`, and `tunnel`
forwards the allowed requests to the web app's own routes.
"""
