"""Prism, a pool of workers and an S3 server, which `make test-portable` starts and stops."""
