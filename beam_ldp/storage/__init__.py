"""What must be written only once, and the journal of a release that is built on it."""
