"""BLENDER: a head list from a few opt-in users, and counts from many local-DP clients."""
