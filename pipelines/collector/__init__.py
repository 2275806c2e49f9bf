"""The HTTP service that gives devices a spec and stores their reports."""
