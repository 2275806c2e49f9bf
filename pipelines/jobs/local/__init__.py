"""The jobs of a collection in which devices randomise their own values."""
