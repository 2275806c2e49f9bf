"""Local counting from end to end: mechanisms, their reports, tallies and estimates."""
