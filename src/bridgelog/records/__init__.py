"""What is recorded of calls: the live journal, the audit log and the history."""
