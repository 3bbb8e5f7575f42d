"""What runs inside pytest, in the process of a trial."""
