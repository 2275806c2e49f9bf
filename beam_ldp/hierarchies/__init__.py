"""Hierarchical heavy hitters under central differential privacy."""
