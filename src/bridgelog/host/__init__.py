"""The home folder: where it is, what it holds, and how to reach or start the daemon that serves it.

The relay imports `location` and `launcher`, so those two use only the lightest parts of the standard library.
"""
