"""Whole commands on data of the shapes that users have, each beside a reference."""
