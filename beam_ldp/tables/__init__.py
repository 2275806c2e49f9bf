"""Users' tables, in any supported format, as Arrow arrays."""
