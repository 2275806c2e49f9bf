"""What each command does, as a short composition of the library."""
