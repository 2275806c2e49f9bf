"""Differences between two results, and which of them are more than chance."""
