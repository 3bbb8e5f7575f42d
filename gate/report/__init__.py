"""The state of the ledgers: what is asleep, on what terms, and at what cost."""
