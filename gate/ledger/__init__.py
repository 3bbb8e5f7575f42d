"""The ledger: its model, how it is read, and what its guards match."""
