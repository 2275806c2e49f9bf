"""A lower confidence bound on a client's epsilon, from the bytes that it sends."""
