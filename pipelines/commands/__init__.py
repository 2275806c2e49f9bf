"""Each command's arguments. A job is imported when it runs, so that --help is instant."""
