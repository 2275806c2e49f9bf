"""Numbers, sets and tables: values that are more than one item of a list."""
