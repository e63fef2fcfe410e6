"""The types that every layer shares: the call record, actions and errors."""
