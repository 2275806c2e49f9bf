"""Transforms for reports that devices have randomised themselves."""
