"""What an analyst does with estimates. None of it costs privacy."""
