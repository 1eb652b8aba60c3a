"""One file a command: what to compute, not where."""
