"""The journal on a paired phone, end-to-end encrypted.

`site` serves the page and carries frames by long polling. `switchboard` takes handshakes (`noise`) from the
phones that `pairing` and `devices` know, and opens a `channel` for each. Inside it, a `visit` sends the
journal and passes the requests that `tunnel` allows to the web app's own routes.
"""
