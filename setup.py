"""Lets Beam stage this package on workers with --setup_file. The rest is in pyproject.toml."""

from setuptools import setup

setup()
