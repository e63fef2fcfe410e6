"""The checks of `doctor`, which report and change nothing. `run` has their order, and `result` their result type."""
