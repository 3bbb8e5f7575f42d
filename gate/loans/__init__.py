"""What edits the ledger: add, replay, extend and release."""
