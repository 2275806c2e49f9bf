"""Transforms that add noise inside the pipeline, in one release step."""
