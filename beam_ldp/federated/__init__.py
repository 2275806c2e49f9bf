"""Federated sketches: many rounds, a secure sum and Gaussian noise."""
