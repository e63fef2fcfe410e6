"""The HTTP API, the web app's files and the phone's channel."""
