"""The jobs that draw noise themselves, and so charge a ledger."""
