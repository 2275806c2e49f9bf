"""The `stream` and `replay` jobs."""
