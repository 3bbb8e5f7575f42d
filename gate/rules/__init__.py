"""Pure functions from a ledger and a change to findings."""
