"""The beam-ldp command: one file for each job. Only the command line is public."""
