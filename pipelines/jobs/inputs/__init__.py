"""Reads users' tables, in any supported format, as counts of values."""

from .columns import Table, TableSource, listing
from .population import Population, read_population

__all__ = ["Population", "Table", "TableSource", "listing", "read_population"]
