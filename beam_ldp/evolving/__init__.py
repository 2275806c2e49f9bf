"""Tracking a statistic over many epochs on one privacy budget."""
