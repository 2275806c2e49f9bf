"""Frequency oracles: mechanisms over a known domain, one file for each family."""
