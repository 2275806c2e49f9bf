"""What every mechanism shares: specs, entropy, tallies, estimates and stored formats."""
