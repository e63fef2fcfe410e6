"""Where each stream's records come from. A feed only reads: it is given its place, and returns the next one."""
