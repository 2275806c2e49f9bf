"""The ways to select heavy nodes privately, one file for each."""
