"""Any runner's JUnit reports, judged against the ledger."""
