"""Reads users' tables, in any supported format, as counts of values."""

from .population import Population, read_population
from .source import TableSource, listing

__all__ = ["Population", "TableSource", "listing", "read_population"]
