"""Finding frequent strings that nobody has listed: the protocols, and the searches they share."""
