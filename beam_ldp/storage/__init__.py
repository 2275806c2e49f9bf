"""How things are kept: Avro containers, versioned documents, stores, ledgers and journals."""
