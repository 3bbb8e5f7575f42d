"""Reads JUnit XML reports, and matches their cases to the ledger's ids."""
