"""The task, and one file a method."""
