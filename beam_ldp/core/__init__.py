"""What every family shares: the roles of a spec, domains, entropy, hashing and reports."""
